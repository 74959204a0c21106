#include "report/experiment/setups_report.hpp"

#include <algorithm>

#include "base/system.hpp"
#include "base/text.hpp"
#include "experiment/kind_changes.hpp"
#include "experiment/layout.hpp"
#include "report/experiment/curve_report.hpp"
#include "report/experiment/kinds_report.hpp"
#include "report/experiment/repeats_report.hpp"
#include "report/experiment/setups_answer.hpp"
#include "report/experiment/setups_charts.hpp"
#include "report/experiment/sweep_report.hpp"
#include "report/exports.hpp"
#include "report/setup.hpp"

namespace replay {
namespace {

/// It had no objectives, and nothing else is held against it. An open loop may be short here.
bool only_ran(const Candidate& candidate) {
  const SweepPoint& point = *candidate.point;
  const bool is_short =
      point.finding == PointFinding::too_short && !point.info.load.pacing.is_closed_loop();
  return candidate.outcome == SetupOutcome::not_judged && (point.met_objectives() || is_short);
}

Cell outcome_cell(const Candidate& candidate) {
  switch (candidate.outcome) {
    case SetupOutcome::met: return {"met", Tone::good};
    case SetupOutcome::narrowly_met: return {"narrowly met", Tone::warning};
    case SetupOutcome::missed:
      return candidate.point->summary.verdict.is_valid() ? finding_cell(*candidate.point)
                                                         : Cell("missed", Tone::bad);
    case SetupOutcome::unclear:
    case SetupOutcome::not_judged: break;
  }
  return only_ran(candidate) ? Cell("ran") : finding_cell(*candidate.point);
}

std::string capacity_cell(const Ranking& ranking, const Candidate& candidate) {
  const Sweep& sweep = *candidate.sweep;
  const auto load = capacity_of(ranking, candidate);
  const bool is_found =
      sweep.capacity().limit == SweepLimit::server && (sweep.searched || !ranking.info.interrupted);
  if (!load) return is_found ? "none" : "n/a";
  if (!sweep.band) return (is_found ? "" : "at least ") + format_factor(*load);
  const double base = ranking.info.base_load.value_or(1);
  return fmt::format("{} ({} to {})", format_factor(*load), format_factor(sweep.band->low * base),
                     format_factor(sweep.band->high * base));
}

/// A candidate's cells, each with its heading.
using Columns = std::vector<std::pair<std::string, Cell>>;

/// The median wait, and the objectives' own percentiles or, without any, the usual ones.
void add_times(const Ranking& ranking, const SweepPoint& point, Columns& columns) {
  const RepeatedFigures figures = point.figures();
  const std::vector<Slo> slos = objectives_of(ranking);
  const auto add = [&](const std::string& name, Metric metric, int rank) {
    const std::string subject = fmt::format("{} p{}", name, rank);
    if (std::ranges::count(slos, subject, &Slo::subject) == 0)
      columns.emplace_back(subject + ", ms", format_repeated(figures, key_of(metric, rank)));
  };
  // All rows have the same columns, so one run that does not stream decides for all.
  const RunInfo& deciding =
      std::ranges::min_element(ranking.candidates, {}, [](const Candidate& one) {
        return one.point->info.load.body.stream;
      })->point->info;
  const std::string wait = wait_name(deciding);
  const Metric metric = wait_metric_of(deciding);
  add(wait, metric, 50);
  for (const Slo& slo : slos) {
    const bool has_twin = std::ranges::count(slos, slo.subject(), &Slo::subject) > 1;
    columns.emplace_back(slo.subject() + (has_twin ? ' ' + slo.bound() : ", ms"),
                         objective_cell(point, slo));
  }
  if (slos.empty()) {
    add(wait, metric, 99);
    add("ITL", Metric::itl, 99);
  }
  if (!counts_workers(ranking) || point.info.load.pacing.is_closed_loop())
    columns.emplace_back("Output tok/s", format_repeated(figures, key_of(total::output_rate)));
}

Grid candidate_grid(const Ranking& ranking) {
  const bool has_times = std::ranges::any_of(
      ranking.candidates, [](const Candidate& one) { return one.point->info.has_times(); });
  const bool has_errors = std::ranges::any_of(
      ranking.candidates, [](const Candidate& one) { return one.point->error_share() > 0.0; });
  Grid grid;
  for (const Candidate& candidate : ranking.candidates) {
    const Summary& summary = candidate.point->summary;
    Columns columns{{"Load", load_name(candidate)}};
    if (counts_workers(ranking)) {
      const serving::Deployment& deployment = candidate.point->info.simulation->deployment;
      if (candidate.gpus) columns.emplace_back("GPUs", format_count(*candidate.gpus));
      columns.emplace_back("Workers",
                           Layout{deployment.workers, deployment.prefill_workers}.text());
      columns.emplace_back("Router", router_of(candidate));
    }
    for (const auto& [setting, value] : other_labels(ranking, candidate))
      columns.emplace_back(setting, value);
    columns.emplace_back("Result", outcome_cell(candidate));
    grid.text_columns = columns.size();
    if (ranking.info.gpu_price)
      columns.emplace_back("Cost, 1M out",
                           candidate.cost ? format_cost(candidate.cost->of_output) : "n/a");
    if (has_errors) columns.emplace_back("Errors", error_cell(*candidate.point));
    if (has_times) add_times(ranking, *candidate.point, columns);
    columns.emplace_back("Hits", format_share(summary.overall.cache.reported));
    const auto preemptions = summary.server.whole.preemptions;
    columns.emplace_back("Preemptions",
                         preemptions ? format_count(static_cast<uint64_t>(*preemptions)) : "n/a");
    if (ranking.info.search) columns.emplace_back("Capacity", capacity_cell(ranking, candidate));

    grid.heading.resize(columns.size());
    std::ranges::transform(columns, grid.heading.begin(), &Columns::value_type::first);
    GridRow& row = grid.rows.emplace_back();
    for (auto& column : columns) row.push_back(std::move(column.second));
  }
  return grid;
}

std::vector<std::string> setup_warnings(const Ranking& ranking) {
  std::vector<std::string> warnings;
  if (ranking.info.interrupted) warnings.emplace_back(unfinished_warning);
  if (ranking.candidates.empty()) return warnings;
  for (const Candidate& candidate : ranking.candidates) {
    if (candidate.outcome >= SetupOutcome::unclear && !only_ran(candidate))
      warnings.push_back(fmt::format("{} at {}: {}", setup_name(ranking, candidate),
                                     load_name(candidate), candidate.point->reason));
  }
  const Candidate& leading = leading_candidate(ranking);
  for (const std::string& warning : leading.point->summary.verdict.warnings)
    warnings.push_back(fmt::format("{}: {}", setup_name(ranking, leading), warning));
  return warnings;
}

void write_candidate(JsonWriter& json, const Ranking& ranking, const Candidate& candidate) {
  const SweepPoint& point = *candidate.point;
  json.field("load", candidate.load);
  json.key("settings").object([&] {
    for (const Label& label : candidate.sweep->labels) json.field(label.setting, label.value);
  });
  if (const auto& simulation = point.info.simulation) {
    json.field("workers", simulation->deployment.workers);
    json.field("prefill_workers", simulation->deployment.prefill_workers);
    json.field("decode_workers", simulation->deployment.decode_workers);
    json.field("router", name_of(simulation->deployment.router));
    json.field("gpus", candidate.gpus);
    const auto& cost = candidate.cost;
    json.field("cost_per_million_tokens", cost ? std::optional(cost->of_all) : std::nullopt);
    json.field("cost_per_million_output_tokens",
               cost ? std::optional(cost->of_output) : std::nullopt);
    json.field("real_command", unless_empty(simulation->real_command));
  }
  json.field("outcome", name_of(candidate.outcome));
  json.field("finding", name_of(point.finding));
  json.field("reason", only_ran(candidate) ? std::nullopt : unless_empty(point.reason));
  json.field("folder", point.place.folder);
  json.field("command", point.info.command);
  if (ranking.info.search)
    write_capacity(json, *candidate.sweep, ranking.info.base_load.value_or(1));
}

}  // namespace

std::string setups_json(const Ranking& ranking) {
  return json_document([&](JsonWriter& json) {
    json.field("replay_version", version());
    const Candidate* leading = ranking.candidates.empty() ? nullptr : &leading_candidate(ranking);
    if (leading != nullptr && leading->point->info.simulation) {
      write_source(json, *leading->point->info.simulation);
      json.field("step_time_uncertainty", leading->sweep->step_time_error);
    }
    json.field("axis", name_of(ranking.info.axis));
    json.field("interrupted", ranking.info.interrupted);
    json.field("fewest_workers",
               ranking.has_objectives() && leading != nullptr && leading->meets_objectives()
                   ? leading->workers()
                   : std::nullopt);
    const auto write = [&](const Candidate& candidate) {
      write_candidate(json, ranking, candidate);
    };
    json.key("answers").objects(ranking.loads, [&](double load) {
      json.field("load", load);
      json.key("fewest").object_or_null(ranking.best(load), write);
      json.key("fewest_with_slower_steps")
          .object_or_null(ranking.best(load, SetupOutcome::met), write);
    });
    if (const auto verdict = leading != nullptr ? judge_disaggregation(ranking) : std::nullopt) {
      json.key("disaggregation").object([&] {
        json.field("pays", verdict->pays);
        json.field("reason", verdict->sentence);
      });
    }
    if (ranking.leaves_out_kinds()) write_interference(json, measured_interference(ranking));
    json.field("warnings", setup_warnings(ranking));
    json.key("deployments").objects(ranking.candidates, [&](const Candidate& candidate) {
      const SweepPoint& point = *candidate.point;
      write(candidate);
      if (point.info.simulation) json.field("outside_calibration", point.info.simulation->caveats);
      write_point_figures(json, point);
      json.field("hit_rate", point.summary.overall.cache.reported);
      json.field("preemptions", point.summary.server.whole.preemptions);
      write_figures_by_kind(json, point.summary);
    });
  });
}

Page setups_page(const Ranking& ranking) {
  Page page{"Setups for " + ranking.info.trace, count_of(ranking.candidates.size(), "point")};
  Section& top = page.sections.emplace_back(Section{.shown = Shown::everywhere});
  if (ranking.candidates.empty()) {
    top.add(Banner{Tone::warning, "NO POINT", "No run of the sweep has ended."});
    for (const std::string& warning : setup_warnings(ranking)) top.add(Warning{warning});
    return page;
  }
  const RunInfo& leading = leading_candidate(ranking).point->info;
  if (!leading.label.empty()) page.title = leading.label;
  if (leading.simulation) page.title = "SIMULATED: " + page.title;
  for (const Slo& slo : objectives_of(ranking))
    page.subtitle += fmt::format("; {} {}", slo.subject(), slo.bound());

  top.add(setups_banner(ranking));
  if (const auto verdict = judge_disaggregation(ranking)) top.add(Prose{verdict->sentence});
  if (leading.source == Source::stub) top.add(dry_run_note());
  top.add(objective_charts(ranking));
  top.add(candidate_grid(ranking));
  add_kind_comparison(ranking, at_highest_load(ranking), top);
  for (const std::string& warning : setup_warnings(ranking)) top.add(Warning{warning});
  if (leading.simulation) add_simulation_notes(top, *leading.simulation);
  top.add(
      Note{"Each setup's folder has its own report, with all its notes. This command repeats the "
           "one that is described here:"});
  top.add(Code{leading.command});
  if (leading.simulation && !leading.simulation->real_command.empty() &&
      leading_candidate(ranking).meets_objectives()) {
    top.add(Note{"To confirm it, deploy it at URL and make this real run:"});
    top.add(Code{leading.simulation->real_command});
  }
  page.sections.push_back(axis_section(ranking));
  return page;
}

Page setups_page(Json data) {
  Grid grid{.heading = {"Load", "Workers", "Router", "Result", "Hits"}, .text_columns = 4};
  data["deployments"].for_each_item([&](Json setup) {
    std::string outcome = printable(setup["outcome"].text(), 40);
    std::ranges::replace(outcome, '_', ' ');
    grid.rows.push_back(
        {format_factor(setup["load"].number().value_or(1)), printable(setup["workers"].dump(), 20),
         printable(setup["router"].text(), 40), outcome, format_share(setup["hit_rate"].number())});
  });
  const auto workers = data["fewest_workers"].unsigned_integer();
  Section top{.shown = Shown::everywhere};
  top.add(Banner{Tone::plain, "SIMULATED",
                 workers ? fmt::format("The objectives take {}.", count_of(*workers, "worker"))
                         : "No number of workers was named."});
  top.add(std::move(grid));
  top.add(
      Warning{"release 0.1.0 kept no runs, so these are its own findings, and data.json has their "
              "figures; repeat the sweep to judge them anew"});
  return {"SIMULATED: Setups", "", {std::move(top)}};
}

}  // namespace replay
