#include "report/experiment/plan_report.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "base/system.hpp"
#include "report/experiment/sweep_report.hpp"
#include "report/exports.hpp"
#include "report/setup.hpp"

namespace replay {
namespace {

using CandidateOutcome = Candidate::Outcome;

constexpr auto outcome_words =
    std::to_array<std::string_view>({"met", "narrowly_met", "missed", "unclear", "not_judged"});

constexpr std::string_view pointer_to_setup =
    "Those notes are on one setup, and data.json has each setup's. For that one's whole report:";

std::set<double> loads_of(const CapacityPlan& plan) {
  std::set<double> loads;
  for (const Candidate& candidate : plan.candidates) loads.insert(candidate.point.place.load);
  return loads;
}

bool has_objectives(const CapacityPlan& plan) { return !plan.setup.rules.slos.empty(); }

std::string setup_name(const Candidate& candidate) {
  const serving::Deployment& deployment = candidate.deployment;
  return count_of(deployment.workers, "worker") +
         (deployment.workers > 1 ? fmt::format(" behind the {} router", name_of(deployment.router))
                                 : "");
}

std::string answer_at(const CapacityPlan& plan, double load) {
  const std::string at =
      load == 1 ? "At the trace's load" : fmt::format("At {} the load", format_factor(load));
  const Candidate* fewest = plan.fewest(load, CandidateOutcome::narrowly_met);
  if (fewest == nullptr) return at + ", none of these setups meets the objectives.";
  std::string text = fmt::format(
      "{}, the smallest of these setups that meets the objectives is {}.", at, setup_name(*fewest));
  if (fewest->outcome == CandidateOutcome::met) return text;
  const Candidate* safe = plan.fewest(load, CandidateOutcome::met);
  return fmt::format("{} If steps are {} slower than the model's, {}.", text,
                     format_percent(plan.uncertainty),
                     safe != nullptr ? "it is " + setup_name(*safe) : "none of these does");
}

/// The one that answers the question at the highest load, or else the last.
const Candidate& leading_candidate(const CapacityPlan& plan) {
  const Candidate* fewest = plan.fewest(*loads_of(plan).rbegin(), CandidateOutcome::narrowly_met);
  return fewest != nullptr ? *fewest : plan.candidates.back();
}

Banner plan_banner(const CapacityPlan& plan) {
  if (!has_objectives(plan)) {
    return {Tone::plain, "SIMULATED",
            plan.setup.has_times()
                ? "With an objective such as --slo ttft:p90=1s, the fewest workers are named."
                : "Cache figures only."};
  }
  std::vector<std::string> answers;
  for (const double load : loads_of(plan)) answers.push_back(answer_at(plan, load));
  const Candidate& leading = leading_candidate(plan);
  if (!leading.meets_objectives()) return {Tone::bad, "SIMULATED: NOT MET", join(answers, " ")};
  return {leading.outcome == CandidateOutcome::met ? Tone::good : Tone::warning,
          fmt::format("SIMULATED: {} WORKER{}{}", leading.deployment.workers,
                      leading.deployment.workers > 1 ? "S" : "",
                      answers.size() > 1 ? " AT " + format_factor(leading.point.place.load) : ""),
          join(answers, " ")};
}

Cell outcome_cell(const Candidate& candidate) {
  switch (candidate.outcome) {
    case CandidateOutcome::met: return {"met", Tone::good};
    case CandidateOutcome::narrowly_met: return {"narrowly met", Tone::warning};
    case CandidateOutcome::missed: return {"missed", Tone::bad};
    case CandidateOutcome::unclear: return {"unclear", Tone::warning};
    case CandidateOutcome::not_judged: break;
  }
  if (candidate.point.summary.verdict.is_valid()) return "ran";
  return {"invalid", Tone::bad};
}

std::string capacity_cell(const Sweep& search) {
  if (search.knee() == nullptr) return search.limit() == SweepLimit::server ? "none" : "n/a";
  const auto& band = search.file.band;
  const double load = search.knee()->place.load;
  return band ? fmt::format("{} ({} to {})", format_factor(load), format_factor(band->low),
                            format_factor(band->high))
              : "at least " + format_factor(load);
}

/// The objectives' own percentiles or, without any, the usual ones.
std::vector<std::pair<std::string, std::optional<double>>> times_of(const CapacityPlan& plan,
                                                                    const Summary& summary) {
  std::vector<std::pair<std::string, std::optional<double>>> times;
  if (!plan.setup.has_times()) return times;
  const Figures& figures = summary.overall.figures;
  times.emplace_back("TTFT p50", figures.percentile(Metric::ttft_from_ready, 50));
  for (const SloResult& result : summary.slos) {
    if (result.slo.rank && result.slo.subject() != times.front().first)
      times.emplace_back(result.slo.subject(), result.observed);
  }
  if (!summary.slos.empty()) return times;
  times.emplace_back("TTFT p99", figures.percentile(Metric::ttft_from_ready, 99));
  times.emplace_back("ITL p99", figures.percentile(Metric::itl, 99));
  return times;
}

Grid candidate_grid(const CapacityPlan& plan) {
  Grid grid{.text_columns = 4};
  for (const Candidate& candidate : plan.candidates) {
    const Summary& summary = candidate.point.summary;
    const serving::Deployment& deployment = candidate.deployment;
    grid.heading = {"Load", "Workers", "Router", "Result"};
    GridRow& row = grid.rows.emplace_back(
        GridRow{format_factor(candidate.point.place.load), format_count(deployment.workers),
                std::string(deployment.workers > 1 ? name_of(deployment.router) : "none"),
                outcome_cell(candidate)});
    const auto add = [&](std::string heading, std::string text) {
      grid.heading.push_back(std::move(heading));
      row.emplace_back(std::move(text));
    };
    for (const auto& [name, ms] : times_of(plan, summary))
      add(name + ", ms", std::isinf(ms.value_or(0)) ? "no reply" : format_known(ms));
    add("Hits", format_share(summary.overall.cache.reported));
    const auto preemptions = summary.server.whole.preemptions;
    add("Preemptions", preemptions ? format_count(static_cast<uint64_t>(*preemptions)) : "n/a");
    if (candidate.search) add("Capacity", capacity_cell(*candidate.search));
  }
  return grid;
}

std::vector<std::string> plan_remarks(const CapacityPlan& plan) {
  std::vector<std::string> remarks;
  for (const Candidate& candidate : plan.candidates) {
    const bool is_invalid = candidate.outcome == CandidateOutcome::not_judged &&
                            !candidate.point.summary.verdict.is_valid();
    if (candidate.outcome != CandidateOutcome::unclear && !is_invalid) continue;
    remarks.push_back(fmt::format("{} at {}: {}", setup_name(candidate),
                                  format_factor(candidate.point.place.load),
                                  candidate.point.reason));
  }
  const Candidate& leading = leading_candidate(plan);
  for (const std::string& warning : leading.point.summary.verdict.warnings)
    remarks.push_back(fmt::format("{}: {}", setup_name(leading), warning));
  return remarks;
}

/// With the deployment and the caveats of the leading candidate.
SimulationInfo leading_simulation(const CapacityPlan& plan) {
  SimulationInfo simulation = *plan.setup.simulation;
  simulation.deployment = leading_candidate(plan).deployment;
  simulation.caveats = leading_candidate(plan).point.caveats;
  return simulation;
}

Chart against_workers(const CapacityPlan& plan, Chart chart, const auto& value_of) {
  chart.axis = Axis::number;
  chart.x_label = "workers";
  const double load = *loads_of(plan).rbegin();
  std::set<serving::RouterKind> routers;
  for (const Candidate& candidate : plan.candidates) routers.insert(candidate.deployment.router);
  for (const serving::RouterKind router : routers) {
    Line line{std::string(name_of(router)), {}, chart.lines.size()};
    for (const Candidate& candidate : plan.candidates) {
      const serving::Deployment& deployment = candidate.deployment;
      if (candidate.point.place.load == load &&
          (deployment.router == router || deployment.workers == 1))
        line.points.push_back({static_cast<double>(deployment.workers), value_of(candidate),
                               candidate.outcome == CandidateOutcome::missed ? Point::Sign::failed
                                                                             : Point::Sign::none});
    }
    if (line.points.size() > 1) chart.add(std::move(line));
  }
  return chart;
}

Charts objective_charts(const CapacityPlan& plan) {
  Charts charts;
  const std::vector<Slo>& slos = plan.setup.rules.slos;
  for (size_t place = 0; place < slos.size(); ++place) {
    const Slo& slo = slos[place];
    const Chart chart{.title = capitalized(slo.subject()),
                      .unit = "ms",
                      .y_marks = {{slo.limit, "limit " + format_ms(slo.limit), true}},
                      .ceiling = 3 * slo.limit};
    charts.push_back(against_workers(plan, chart, [&](const Candidate& candidate) {
      const auto observed = candidate.point.summary.slos.at(place).observed;
      return std::isinf(observed.value_or(0)) ? std::nullopt : observed;
    }));
  }
  return charts;
}

void write_candidate(JsonWriter& json, const Candidate& candidate) {
  json.field("load", candidate.point.place.load);
  json.field("workers", candidate.deployment.workers);
  json.field("router", name_of(candidate.deployment.router));
  json.field("outcome", outcome_words.at(static_cast<size_t>(candidate.outcome)));
  json.field("reason", unless_empty(candidate.point.reason));
  json.field("command", candidate.command);
  if (candidate.search) write_capacity(json, *candidate.search);
}

}  // namespace

bool has_answer(const CapacityPlan& plan) {
  if (!has_objectives(plan)) {
    return std::ranges::any_of(plan.candidates, [](const Candidate& candidate) {
      return candidate.point.summary.verdict.is_valid();
    });
  }
  return std::ranges::all_of(loads_of(plan), [&](double load) {
    return plan.fewest(load, CandidateOutcome::narrowly_met) != nullptr;
  });
}

std::string plan_text(const CapacityPlan& plan, Palette palette) {
  const Banner banner = plan_banner(plan);
  Grid grid = candidate_grid(plan);
  grid.rows.emplace(grid.rows.begin(), grid.heading.begin(), grid.heading.end());
  std::string text = fmt::format("{}  {}\n\n{}\n", painted(Cell(banner.word, banner.tone), palette),
                                 banner.text, format_table(painted(grid.rows, palette), 4));
  for (const std::string& remark : plan_remarks(plan))
    text += fmt::format("  {} {}\n", palette.paint("warning:", Colour::yellow), remark);
  return text + simulation_text(leading_simulation(plan), palette) +
         fmt::format("\n{}\n  {}\n", pointer_to_setup, leading_candidate(plan).command);
}

std::string plan_json(const CapacityPlan& plan) {
  return json_document([&](JsonWriter& json) {
    json.field("replay_version", version());
    write_source(json, leading_simulation(plan));
    json.field("axis", load_axis_names.at(static_cast<size_t>(plan.axis)));
    json.field("step_time_uncertainty", plan.uncertainty);
    const Candidate& leading = leading_candidate(plan);
    json.field("fewest_workers", leading.meets_objectives()
                                     ? std::optional(leading.deployment.workers)
                                     : std::nullopt);
    json.key("answers").objects(loads_of(plan), [&](double load) {
      const auto write = [&](const Candidate& candidate) { write_candidate(json, candidate); };
      json.field("load", load);
      json.key("fewest").object_or_null(plan.fewest(load, CandidateOutcome::narrowly_met), write);
      json.key("fewest_with_slower_steps")
          .object_or_null(plan.fewest(load, CandidateOutcome::met), write);
    });
    json.field("warnings", plan_remarks(plan));
    json.key("deployments").objects(plan.candidates, [&](const Candidate& candidate) {
      const Summary& summary = candidate.point.summary;
      write_candidate(json, candidate);
      json.field("outside_calibration", candidate.point.caveats);
      json.field("hit_rate", summary.overall.cache.reported);
      json.field("preemptions", summary.server.whole.preemptions);
      write_figures_by_kind(json, summary);
    });
  });
}

Page plan_page(const CapacityPlan& plan) {
  Page page{"SIMULATED: deployments for " + plan.trace,
            count_of(plan.candidates.size(), "setup"),
            {{"", {plan_banner(plan)}}}};
  for (const Slo& slo : plan.setup.rules.slos)
    page.subtitle += fmt::format("; {} {}", slo.subject(), slo.bound());
  Section& top = page.sections.front();
  top.add(objective_charts(plan));
  top.add(candidate_grid(plan));
  for (const std::string& remark : plan_remarks(plan))
    top.parts.emplace_back(Note{remark, Tone::warning});
  add_simulation_notes(top, leading_simulation(plan));
  top.parts.emplace_back(Note{std::string(pointer_to_setup)});
  top.parts.emplace_back(Code{leading_candidate(plan).command});

  Charts charts{
      against_workers(plan, {.title = "Capacity", .unit = "x"},
                      [](const Candidate& candidate) {
                        const SweepPoint* knee =
                            candidate.search ? candidate.search->knee() : nullptr;
                        return knee != nullptr ? std::optional(knee->place.load) : std::nullopt;
                      }),
      against_workers(plan, {.title = "Requests that met their objectives", .unit = "%"},
                      [](const Candidate& candidate) {
                        return in_percent(candidate.point.summary.good_share());
                      }),
      against_workers(plan, {.title = "Prompt cache hits", .unit = "%", .in_markdown = true},
                      [](const Candidate& candidate) {
                        return in_percent(candidate.point.summary.overall.cache.reported);
                      })};
  page.sections.emplace_back(Section{"Against the number of workers"}).add(std::move(charts));
  return page;
}

}  // namespace replay
