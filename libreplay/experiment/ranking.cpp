#include "experiment/ranking.hpp"

#include <algorithm>
#include <tuple>

namespace replay {
namespace {

/// How much of its tightest objective a candidate uses.
double tightness_of(const Candidate& candidate) {
  double tightest = 0;
  for (const SloResult& result : candidate.point->summary.slos)
    tightest = std::max(tightest, result.observed.value_or(0) / result.slo.limit);
  return tightest;
}

std::optional<TokenCost> cost_of(const SweepPoint& point, double an_hour) {
  // After the last request has come, the GPUs idle only because the trace has ended.
  const Summary& summary = point.summary;
  const Figures& figures = (summary.window.span ? summary.steady : summary).overall.figures;
  const double output = figures.scalar(total::output_rate).value_or(0);
  if (output <= 0) return std::nullopt;
  const double a_million_seconds = an_hour / 3600 * 1e6;
  return TokenCost{a_million_seconds / (output + figures.scalar(total::input_rate).value_or(0)),
                   a_million_seconds / output};
}

}  // namespace

SetupOutcome outcome_of(const SweepPoint& point) {
  if (point.info.rules.slos.empty()) return SetupOutcome::not_judged;
  if (point.finding == PointFinding::failed) return SetupOutcome::missed;
  if (point.finding != PointFinding::passed) return SetupOutcome::unclear;
  return point.place.holds_when_slower == false ? SetupOutcome::narrowly_met : SetupOutcome::met;
}

bool Candidate::is_disaggregated() const {
  return point->info.simulation && point->info.simulation->deployment.is_disaggregated();
}

std::optional<uint32_t> Candidate::workers() const {
  const auto& simulation = point->info.simulation;
  return simulation ? std::optional(simulation->deployment.workers) : std::nullopt;
}

Ranking::Ranking(const ExperimentResults& results) : info(results.info) {
  for (const Sweep& sweep : results.sweeps) {
    for (const SweepPoint& point : sweep.points) {
      // The other points of a search differ from setup to setup, and show in its capacity.
      if (info.search && point.place.load != 1) continue;
      const double load = point.place.load * info.base_load.value_or(1);
      candidates.push_back({&sweep, &point, load, outcome_of(point)});
      loads.insert(load);
    }
  }
  const bool knows_gpus = std::ranges::all_of(candidates, [](const Candidate& one) {
    return one.point->info.simulation && one.point->info.gpus;
  });
  for (Candidate& one : candidates) {
    if (knows_gpus) one.gpus = one.point->info.gpus;
    if (one.gpus && info.gpu_price) one.cost = cost_of(*one.point, *one.gpus * *info.gpu_price);
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& candidate) {
    const auto& simulation = candidate.point->info.simulation;
    return std::tuple(candidate.load, candidate.size(),
                      simulation ? simulation->deployment.prefill_workers : 0);
  });
}

const Candidate* Ranking::best(double load, SetupOutcome outcome,
                               std::optional<bool> disaggregated) const {
  const auto rank = [&](const Candidate& one) {
    const double capacity = info.search ? one.sweep->capacity().load.value_or(0) : 0;
    // In an open loop all get the same tokens done. At one size, pools are more to run.
    const bool differs_in_cost = one.cost && one.point->info.load.pacing.is_closed_loop();
    return std::tuple(one.size(), one.outcome, -capacity, differs_in_cost ? one.cost->of_output : 0,
                      one.is_disaggregated(), tightness_of(one));
  };
  const Candidate* found = nullptr;
  for (const Candidate& one : candidates) {
    if (one.load != load || one.outcome > outcome || disaggregated == !one.is_disaggregated())
      continue;
    if (found == nullptr || rank(one) < rank(*found)) found = &one;
  }
  return found;
}

bool Ranking::leaves_out_kinds() const {
  return !candidates.empty() &&
         std::ranges::count(candidates.front().sweep->labels, left_out_label, &Label::setting) > 0;
}

bool Ranking::has_objectives() const {
  return !candidates.empty() && !leaves_out_kinds() &&
         candidates.front().outcome != SetupOutcome::not_judged;
}

bool Ranking::has_answer() const {
  if (has_objectives())
    return std::ranges::all_of(loads, [&](double load) { return best(load) != nullptr; });
  return std::ranges::any_of(candidates, [](const Candidate& candidate) {
    return candidate.point->summary.verdict.is_sound();
  });
}

}  // namespace replay
