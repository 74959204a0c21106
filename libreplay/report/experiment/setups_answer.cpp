#include "report/experiment/setups_answer.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "report/experiment/curve_report.hpp"
#include "report/experiment/kinds_report.hpp"
#include "report/experiment/sweep_report.hpp"
#include "serving/model_fields.hpp"

namespace replay {
namespace {

bool is_about_workers(const Label& label) {
  return is_one_of(label.setting, {"workers", "prefill-workers", "decode-workers", "router"});
}

/// "At the trace's load", "At 2x the rate" or "At concurrency 8".
std::string at_load(const Ranking& ranking, const Candidate& candidate) {
  if (ranking.info.axis > LoadAxis::copies) return "At " + load_name(candidate);
  const char* whole = ranking.info.base_load ? "the trace's load" : "the given load";
  return candidate.load == 1 ? fmt::format("At {}", whole)
                             : fmt::format("At {} {}", load_name(candidate), whole);
}

/// The first at this load whose run says nothing about the objectives, or null.
const Candidate* unclear_at(const Ranking& ranking, double load) {
  const auto found = std::ranges::find_if(ranking.candidates, [&](const Candidate& one) {
    return one.load == load && one.outcome == SetupOutcome::unclear;
  });
  return found != ranking.candidates.end() ? &*found : nullptr;
}

/// " (8 GPUs, $0.42 a million output tokens)", as far as that is known.
std::string describe_cost(const Candidate& candidate) {
  if (!candidate.gpus) return "";
  return fmt::format(" ({}{})", count_of(*candidate.gpus, "GPU"),
                     candidate.cost ? fmt::format(", {} a million output tokens",
                                                  format_cost(candidate.cost->of_output))
                                    : "");
}

/// "8 GPUs", or "4 workers".
std::string describe_size(const Candidate& candidate) {
  return count_of(candidate.size().value_or(0), candidate.gpus ? "GPU" : "worker");
}

std::string answer_at(const Ranking& ranking, double load) {
  const std::string at =
      at_load(ranking, *std::ranges::find(ranking.candidates, load, &Candidate::load));
  const Candidate* best = ranking.best(load);
  if (const Candidate* unclear = unclear_at(ranking, load); best == nullptr && unclear != nullptr) {
    return fmt::format("{}, no setup was shown to meet the objectives. With {}, {}.", at,
                       setup_name(ranking, *unclear), unclear->point->reason);
  }
  if (best == nullptr) return at + ", none of these setups meets the objectives.";
  const char* merit = ranking.info.search
                          ? "the setup that meets the objectives with the highest capacity"
                          : "the setup with the most room under the objectives";
  if (counts_workers(ranking)) merit = "the smallest of these setups that meets the objectives";
  if (counts_workers(ranking) && best->gpus) merit = "the cheapest setup that meets the objectives";
  std::string text =
      fmt::format("{}, {} is {}{}.", at, merit, setup_name(ranking, *best), describe_cost(*best));
  if (best->outcome == SetupOutcome::met) return text;
  const Candidate* safe = ranking.best(load, SetupOutcome::met);
  return fmt::format("{} If steps are {} slower than the model's, {}.", text,
                     format_percent(best->sweep->step_time_error.value_or(0)),
                     safe != nullptr ? "it is " + setup_name(ranking, *safe) + describe_cost(*safe)
                                     : "none of these does");
}

Banner objectives_banner(const Ranking& ranking) {
  std::vector<std::string> answers;
  answers.reserve(ranking.loads.size());
  for (const double load : ranking.loads) answers.push_back(answer_at(ranking, load));
  const Candidate& leading = leading_candidate(ranking);
  Banner banner{Tone::bad, "NOT MET", join(answers, " ")};
  if (leading.meets_objectives()) {
    const auto is_here = [&](const Candidate& one) { return one.load == leading.load; };
    const auto meets = [&](const Candidate& one) { return is_here(one) && one.meets_objectives(); };
    banner.tone = leading.outcome == SetupOutcome::met ? Tone::good : Tone::warning;
    banner.word = counts_workers(ranking)
                      ? fmt::format("{} {}{}", *leading.size(), leading.gpus ? "GPU" : "WORKER",
                                    leading.size() > 1U ? "S" : "")
                      : fmt::format("MET BY {} OF {} SETUPS",
                                    std::ranges::count_if(ranking.candidates, meets),
                                    std::ranges::count_if(ranking.candidates, is_here));
  } else if (unclear_at(ranking, leading.load) != nullptr) {
    banner.tone = Tone::warning;
    banner.word = "NOT MEASURED";
  }
  if (answers.size() > 1 || (ranking.info.base_load && leading.load != 1))
    banner.word += " AT " + load_name(leading);
  return banner;
}

}  // namespace

const RunInfo& first_run(const Ranking& ranking) { return ranking.candidates.front().point->info; }

bool counts_workers(const Ranking& ranking) {
  const Setup& labels = ranking.candidates.front().sweep->labels;
  return first_run(ranking).simulation && (std::ranges::all_of(labels, is_about_workers) ||
                                           std::ranges::any_of(labels, [](const Label& label) {
                                             return label.setting.ends_with("workers");
                                           }));
}

Setup other_labels(const Ranking& ranking, const Candidate& candidate) {
  Setup labels = candidate.sweep->labels;
  if (counts_workers(ranking)) std::erase_if(labels, is_about_workers);
  const auto& simulation = candidate.point->info.simulation;
  if (!simulation || candidate.is_disaggregated()) return labels;
  for (Label& label : labels) {
    if (serving::is_pool_flag("--" + label.setting)) label.value = "none";
  }
  return labels;
}

std::string router_of(const Candidate& candidate) {
  const serving::Deployment& deployment = candidate.point->info.simulation->deployment;
  return std::string(deployment.largest_pool() > 1 ? name_of(deployment.router) : "none");
}

std::string setup_name(const Ranking& ranking, const Candidate& candidate) {
  std::string others = describe_labels(other_labels(ranking, candidate));
  if (!counts_workers(ranking)) return others;
  std::string name = describe_workers(candidate.point->info.simulation->deployment);
  if (router_of(candidate) != "none")
    name += fmt::format(" behind the {} router", router_of(candidate));
  return others.empty() ? name : name + " with " + others;
}

std::string load_name(const Candidate& candidate) {
  return candidate.sweep->axis <= LoadAxis::copies ? format_factor(candidate.load)
                                                   : load_label(*candidate.sweep, *candidate.point);
}

std::string at_highest_load(const Ranking& ranking) {
  return ranking.loads.size() > 1 ? " at " + load_name(ranking.candidates.back()) : "";
}

std::vector<Slo> objectives_of(const Ranking& ranking) {
  std::vector<Slo> slos;
  for (const Candidate& candidate : ranking.candidates) {
    for (const Slo& slo : candidate.point->info.rules.slos) {
      if (slo.rank && std::ranges::count(slos, slo) == 0) slos.push_back(slo);
    }
  }
  return slos;
}

std::optional<double> capacity_of(const Ranking& ranking, const Candidate& candidate) {
  const auto load = candidate.sweep->capacity().load;
  if (!load || !ranking.info.search) return std::nullopt;
  return *load * ranking.info.base_load.value_or(1);
}

const Candidate& leading_candidate(const Ranking& ranking) {
  if (ranking.leaves_out_kinds()) return ranking.candidates.front();
  const Candidate* best = ranking.best(*ranking.loads.rbegin());
  return best != nullptr ? *best : ranking.candidates.back();
}

Banner setups_banner(const Ranking& ranking) {
  const RunInfo& run = first_run(ranking);
  Banner banner{Tone::plain, "",
                "With an objective such as --slo ttft:p90=1s, the best setup is named."};
  if (ranking.leaves_out_kinds())
    banner.text = describe_largest_gain(ranking, at_highest_load(ranking));
  if (!run.has_times()) banner.text = "Cache figures only.";
  if (ranking.has_objectives()) banner = objectives_banner(ranking);
  if (ranking.info.interrupted) {
    banner.tone = Tone::warning;
    banner.word += banner.word.empty() ? "INTERRUPTED" : " SO FAR";
  }
  if (run.simulation) banner.word = banner.word.empty() ? "SIMULATED" : "SIMULATED: " + banner.word;
  if (banner.word.empty()) banner.word = "COMPARED";
  return banner;
}

std::string format_cost(double cost) {
  return cost >= 0.1 ? fmt::format("${:.2f}", cost) : '$' + format_plain(cost, 2);
}

std::optional<DisaggregationVerdict> judge_disaggregation(const Ranking& ranking) {
  const double load = *ranking.loads.rbegin();
  // The largest that was tried with pools, or without, up to a size.
  const auto largest = [&](bool has_pools, std::optional<uint32_t> most = UINT32_MAX) {
    const Candidate* found = nullptr;
    for (const Candidate& one : ranking.candidates) {
      if (one.load == load && one.is_disaggregated() == has_pools && one.size() <= most)
        found = &one;
    }
    return found;
  };
  if (!ranking.has_objectives() || largest(false) == nullptr || largest(true) == nullptr)
    return std::nullopt;
  const Candidate* whole = ranking.best(load, SetupOutcome::narrowly_met, false);
  const Candidate* pools = ranking.best(load, SetupOutcome::narrowly_met, true);
  if (whole == nullptr && pools == nullptr)
    return DisaggregationVerdict{{}, "Disaggregation does not help: it too misses the objectives."};
  if (pools != nullptr && (whole == nullptr || pools->size() < whole->size())) {
    const bool assumes_link = pools->point->info.simulation.value().deployment.transfer_rate == 0;
    return DisaggregationVerdict{
        true, fmt::format("Disaggregation pays for this traffic{}{}: separate pools meet the "
                          "objectives with {}, and workers that do both {} {}.",
                          at_highest_load(ranking),
                          assumes_link ? ", if the link is fast (see --transfer-rate)" : "",
                          describe_size(*pools), whole != nullptr ? "need" : "miss them with",
                          describe_size(*(whole != nullptr ? whole : largest(false))))};
  }
  // A search does not find out how many more the pools would need.
  std::string of_pools = "need more";
  if (const Candidate* tried = largest(true, whole->size()))
    of_pools = "miss them with " + describe_size(*tried);
  if (pools != nullptr && pools->size() == whole->size()) of_pools = "need as many";
  return DisaggregationVerdict{
      false, fmt::format("Disaggregation does not pay for this traffic{}: workers that do both "
                         "meet the objectives with {}, and separate pools {}.",
                         at_highest_load(ranking), describe_size(*whole), of_pools)};
}

}  // namespace replay
