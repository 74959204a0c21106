#include "report/experiment/setups_report.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/system.hpp"
#include "base/text.hpp"
#include "experiment/kind_changes.hpp"
#include "report/experiment/curve_report.hpp"
#include "report/experiment/kinds_report.hpp"
#include "report/experiment/repeats_report.hpp"
#include "report/experiment/sweep_report.hpp"
#include "report/exports.hpp"
#include "report/setup.hpp"

namespace replay {
namespace {

const RunInfo& first_run(const Ranking& ranking) { return ranking.candidates.front().point->info; }

bool is_about_workers(const Label& label) {
  return label.setting == "workers" || label.setting == "router";
}

/// Whether the question is how few workers will do.
bool counts_workers(const Ranking& ranking) {
  const Setup& labels = ranking.candidates.front().sweep->labels;
  return first_run(ranking).simulation && (std::ranges::all_of(labels, is_about_workers) ||
                                           std::ranges::any_of(labels, [](const Label& label) {
                                             return label.setting == "workers" ||
                                                    label.setting.ends_with(":workers");
                                           }));
}

/// The labels that have a column of their own, beside the workers and the router.
Setup other_labels(const Ranking& ranking, const Candidate& candidate) {
  Setup labels = candidate.sweep->labels;
  if (counts_workers(ranking)) std::erase_if(labels, is_about_workers);
  return labels;
}

std::string router_of(const Candidate& candidate) {
  const serving::Deployment& deployment = candidate.point->info.simulation->deployment;
  return std::string(deployment.workers > 1 ? name_of(deployment.router) : "none");
}

/// "4 workers behind the kv router", or "kv-tokens=400k".
std::string setup_name(const Ranking& ranking, const Candidate& candidate) {
  std::string others = describe_labels(other_labels(ranking, candidate));
  if (!counts_workers(ranking)) return others;
  std::string name = count_of(*candidate.workers(), "worker");
  if (candidate.workers() > 1U) name += fmt::format(" behind the {} router", router_of(candidate));
  return others.empty() ? name : name + " with " + others;
}

std::string load_name(const Candidate& candidate) {
  return candidate.sweep->axis <= LoadAxis::copies ? format_factor(candidate.load)
                                                   : load_label(*candidate.sweep, *candidate.point);
}

/// "At the trace's load", "At 2x the rate" or "At concurrency 8".
std::string at_load(const Ranking& ranking, const Candidate& candidate) {
  if (ranking.info.axis > LoadAxis::copies) return "At " + load_name(candidate);
  const char* whole = ranking.info.base_load ? "the trace's load" : "the given load";
  return candidate.load == 1 ? fmt::format("At {}", whole)
                             : fmt::format("At {} {}", load_name(candidate), whole);
}

/// " at 2x" if the sweep has several loads, and otherwise "".
std::string at_highest_load(const Ranking& ranking) {
  return ranking.loads.size() > 1 ? " at " + load_name(ranking.candidates.back()) : "";
}

/// The first at this load whose run says nothing about the objectives, or null.
const Candidate* unclear_at(const Ranking& ranking, double load) {
  const auto found = std::ranges::find_if(ranking.candidates, [&](const Candidate& one) {
    return one.load == load && one.outcome == SetupOutcome::unclear;
  });
  return found != ranking.candidates.end() ? &*found : nullptr;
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
  std::string text = fmt::format("{}, {} is {}.", at, merit, setup_name(ranking, *best));
  if (best->outcome == SetupOutcome::met) return text;
  const Candidate* safe = ranking.best(load, SetupOutcome::met);
  return fmt::format(
      "{} If steps are {} slower than the model's, {}.", text,
      format_percent(best->sweep->step_time_error.value_or(0)),
      safe != nullptr ? "it is " + setup_name(ranking, *safe) : "none of these does");
}

/// The one that answers the question at the highest load, or else the last.
const Candidate& leading_candidate(const Ranking& ranking) {
  if (ranking.leaves_out_kinds()) return ranking.candidates.front();
  const Candidate* best = ranking.best(*ranking.loads.rbegin());
  return best != nullptr ? *best : ranking.candidates.back();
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
    banner.word =
        counts_workers(ranking)
            ? fmt::format("{} WORKER{}", *leading.workers(), leading.workers() > 1U ? "S" : "")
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

std::optional<double> capacity_of(const Ranking& ranking, const Candidate& candidate) {
  const auto load = candidate.sweep->capacity().load;
  if (!load || !ranking.info.search) return std::nullopt;
  return *load * ranking.info.base_load.value_or(1);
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

/// Each objective that some setup has.
std::vector<Slo> objectives_of(const Ranking& ranking) {
  std::vector<Slo> slos;
  for (const Candidate& candidate : ranking.candidates) {
    for (const Slo& slo : candidate.point->info.rules.slos) {
      if (slo.rank && std::ranges::count(slos, slo) == 0) slos.push_back(slo);
    }
  }
  return slos;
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
      columns.emplace_back("Workers", format_count(*candidate.workers()));
      columns.emplace_back("Router", router_of(candidate));
    }
    for (const auto& [setting, value] : other_labels(ranking, candidate))
      columns.emplace_back(setting, value);
    columns.emplace_back("Result", outcome_cell(candidate));
    grid.text_columns = columns.size();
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

/// The label that a chart has on its x axis: the workers, or else the first whose values are
/// numbers.
std::optional<std::string> numeric_axis(const Ranking& ranking) {
  for (const Label& label : ranking.candidates.front().sweep->labels) {
    if (label.setting == "workers") return label.setting;
  }
  const Setup& labels = ranking.candidates.front().sweep->labels;
  for (size_t i = 0; i < labels.size(); ++i) {
    const auto is_number = [&](const Candidate& one) {
      return to_number(one.sweep->labels.at(i).value).has_value();
    };
    if (std::ranges::all_of(ranking.candidates, is_number)) return labels[i].setting;
  }
  return std::nullopt;
}

/// At the highest load, with a line for each combination of the other labels.
Chart against_axis(const Ranking& ranking, Chart chart, const auto& value_of) {
  const auto axis = numeric_axis(ranking);
  if (!axis) return chart;
  chart.axis = Axis::number;
  chart.x_label = *axis;
  std::map<Setup, std::vector<Point>> lines;
  for (const Candidate& candidate : ranking.candidates) {
    if (candidate.load != *ranking.loads.rbegin()) continue;
    Setup others = candidate.sweep->labels;
    const auto own = std::ranges::find(others, *axis, &Label::setting);
    const double x = *axis == "workers"
                         ? static_cast<double>(parse_count(own->value, 1, UINT32_MAX))
                         : to_number(own->value).value_or(0);
    others.erase(own);
    const bool missed = candidate.outcome == SetupOutcome::missed;
    if (candidate.point->measures_load())
      lines[others].push_back(
          {x, value_of(candidate), missed ? Point::Sign::failed : Point::Sign::none});
  }
  for (auto& [others, points] : lines) {
    std::ranges::sort(points, {}, &Point::x);
    const std::string name = others.empty() ? "all requests" : describe_labels(others);
    if (points.size() > 1) chart.add({name, std::move(points), chart.lines.size()});
  }
  return chart;
}

Charts objective_charts(const Ranking& ranking) {
  Charts charts;
  for (const Slo& slo : objectives_of(ranking)) {
    const Chart chart{.title = capitalized(slo.subject()),
                      .unit = "ms",
                      .y_marks = {{slo.limit, "limit " + format_ms(slo.limit), true}},
                      .ceiling = 3 * slo.limit};
    charts.push_back(
        against_axis(ranking, chart, [&](const Candidate& candidate) -> std::optional<double> {
          const std::vector<SloResult>& results = candidate.point->summary.slos;
          const auto result = std::ranges::find(results, slo, &SloResult::slo);
          if (result == results.end() || std::isinf(result->observed.value_or(0)))
            return std::nullopt;
          return result->observed;
        }));
  }
  return charts;
}

Charts other_charts(const Ranking& ranking) {
  return {against_axis(ranking, {.title = "Capacity", .unit = "x"},
                       [&](const Candidate& one) { return capacity_of(ranking, one); }),
          against_axis(
              ranking, {.title = "Requests that met their objectives", .unit = "%"},
              [](const Candidate& one) { return in_percent(one.point->summary.good_share()); }),
          against_axis(ranking, {.title = "Prompt cache hits", .unit = "%", .in_markdown = true},
                       [](const Candidate& one) {
                         return in_percent(one.point->summary.overall.cache.reported);
                       })};
}

void write_candidate(JsonWriter& json, const Ranking& ranking, const Candidate& candidate) {
  const SweepPoint& point = *candidate.point;
  json.field("load", candidate.load);
  json.key("settings").object([&] {
    for (const Label& label : candidate.sweep->labels) json.field(label.setting, label.value);
  });
  if (const auto& simulation = point.info.simulation) {
    json.field("workers", simulation->deployment.workers);
    json.field("router", name_of(simulation->deployment.router));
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
  page.sections.emplace_back(Section{"Against " + numeric_axis(ranking).value_or("")})
      .add(other_charts(ranking));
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
