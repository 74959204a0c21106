#include "report/experiment/sweep_report.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/system.hpp"
#include "report/causes.hpp"
#include "report/experiment/curve_report.hpp"
#include "report/experiment/repeats_report.hpp"
#include "report/experiment/sweep_charts.hpp"
#include "report/exports.hpp"
#include "report/setup.hpp"

namespace replay {
namespace {

bool has_repeats(const Sweep& sweep) { return sweep.runs.size() > sweep.points.size(); }

/// Of all its points, if it has any.
std::vector<Slo> objectives_of(const Sweep& sweep) {
  return sweep.points.empty() ? std::vector<Slo>() : sweep.setup().rules.slos;
}

bool has_rate(const Sweep& sweep) { return sweep.setup().load.pacing.rate.has_value(); }

/// The --speed at a load of 1.
double base_speed(const Sweep& sweep) {
  if (sweep.points.empty()) return 1;
  const double speed = sweep.setup().load.pacing.speed;
  const double load = sweep.points.front().place.load;
  return sweep.axis == LoadAxis::speed && !has_rate(sweep) && load > 0 ? speed / load : speed;
}

/// Sentences on why a point had slow requests, or "".
std::string cause_at(const SweepPoint& point) {
  const Causes& causes = point.summary.causes;
  if (causes.episodes.empty()) return "";
  return describe_cause(RunData{.info = point.info}, causes, causes.episodes.front());
}

/// With --duration, a higher speed gets further into the trace, and later rows have more hits.
std::optional<std::string> warning_of_other_rows(const Sweep& sweep) {
  // Synthetic rows are all alike, and a loop's laps are.
  if (sweep.axis != LoadAxis::speed || sweep.points.empty() || sweep.setup().load.pacing.loop)
    return std::nullopt;
  const SweepPoint& low = sweep.points.front();
  const SweepPoint* knee = sweep.knee();
  const SweepPoint& high = knee != nullptr && knee != &low ? *knee : sweep.points.back();
  const auto rows_of = [](const SweepPoint& point) { return point.info.plan.selected.rows; };
  if (rows_of(high) * 10 <= rows_of(low) * 11 || high.place.duration) return std::nullopt;
  std::string text = fmt::format("the points play different rows, {} at {} and {} at {}",
                                 format_count(rows_of(low)), load_label(sweep, low),
                                 format_count(rows_of(high)), load_label(sweep, high));
  const auto hits_of = [](const SweepPoint& point) {
    const HitRates& rates = point.summary.overall.cache;
    return rates.reported ? rates.reported : rates.ideal;
  };
  if (hits_of(high) > hits_of(low).value_or(1) + 0.02) {
    text += fmt::format(
        ", and the hit rate rises with them from {} to {}, which favours the higher loads",
        format_share(hits_of(low)), format_share(hits_of(high)));
  }
  return text + (has_rate(sweep) ? "; --max-rows in place of --duration" : "; --scale-by copies") +
         " plays the same rows at each load";
}

/// Those of the sweep as a whole.
std::vector<std::string> own_warnings(const Sweep& sweep, const ExperimentInfo& info) {
  std::vector<std::string> warnings;
  if (info.interrupted) warnings.emplace_back(unfinished_warning);
  if (const auto rows = warning_of_other_rows(sweep)) warnings.push_back(*rows);
  for (const SweepPoint& point : sweep.points) {
    if (!point.place.repeated) continue;
    warnings.push_back(
        fmt::format("the failure at {} was out of line with its neighbours, and the run that is "
                    "shown is its second{}",
                    load_label(sweep, point),
                    point.finding == PointFinding::failed ? ", which failed too" : ""));
  }
  return warnings;
}

std::string on_top_of_base(const Sweep& sweep, const ExperimentInfo& info, double load) {
  if (sweep.axis > LoadAxis::copies || has_rate(sweep)) return "";
  const double base = info.base_load.value_or(base_speed(sweep));
  if (std::abs(base - 1) < 1e-9) return "";
  const bool has_copies = std::abs(base - base_speed(sweep)) > 1e-9;
  return fmt::format("On top of {}, so {} the trace's own load. ",
                     has_copies ? "the " + format_factor(base) + " of --speed and --copies"
                                : "--speed " + format_plain(base),
                     format_factor(base * load));
}

Banner capacity_banner(const Sweep& sweep, const ExperimentInfo& info) {
  const SweepPoint* knee = sweep.knee();
  const SweepPoint* beyond = sweep.beyond_knee();
  if (sweep.points.empty()) return {Tone::warning, "NO POINT", "No run of the sweep has ended."};
  std::string text = "No load tried was too much.";
  if (beyond != nullptr) {
    text = fmt::format(
        "At {}, {}{}.", load_label(sweep, *beyond),
        sweep.limit() == SweepLimit::client
            ? "the client was late, which says nothing of the server: "
            : "",
        beyond->reason.empty()
            ? wait_name(sweep.setup()) + " p90 is over three times that of the lightest load"
            : beyond->reason);
  }
  const auto undelivered =
      std::ranges::find(sweep.points, PointFinding::not_delivered, &SweepPoint::finding);
  const bool also_undelivered =
      sweep.limit() == SweepLimit::duration && undelivered != sweep.points.end();
  if (also_undelivered)
    text += fmt::format(" At {}, {}.", load_label(sweep, *undelivered), undelivered->reason);
  if ((sweep.limit() == SweepLimit::turns || also_undelivered) && sweep.axis == LoadAxis::speed) {
    text += has_rate(sweep)
                ? " More conversations would raise it: use --loop and a longer --duration."
                : " More conversations would raise it: use --scale-by copies.";
  }
  if (knee != nullptr && sweep.limit() == SweepLimit::duration)
    text = fmt::format("{} passed. {}", capitalized(load_label(sweep, *knee)), text);
  if (!sweep.capacity().load && sweep.limit() != SweepLimit::server)
    return {Tone::warning, "NOT MEASURED", text};
  if (knee == nullptr) return {Tone::bad, "NO LOAD PASSED", text};
  const Figures& steady = knee->summary.steady.overall.figures;
  // A closed loop offers no rate of its own.
  const OfferedLoad taken =
      knee->info.load.pacing.is_closed_loop()
          ? OfferedLoad{steady.scalar(total::request_rate), steady.scalar(total::input_rate)}
          : knee->offered;
  const bool is_found = sweep.limit() == SweepLimit::server && !info.interrupted;
  return {is_found ? Tone::good : Tone::warning,
          (is_found ? "CAPACITY " : "AT LEAST ") + load_label(sweep, *knee),
          fmt::format("{}The deployment takes {} req/s and {} prompt tokens/s{}. {}",
                      on_top_of_base(sweep, info, knee->place.load), format_known(taken.requests),
                      format_known(taken.input_tokens), describe_errors(*knee), text)};
}

/// With the caveats of the knee, or else of the lightest load.
std::optional<SimulationInfo> simulation_of(const Sweep& sweep) {
  if (sweep.points.empty()) return std::nullopt;
  return (sweep.knee() != nullptr ? *sweep.knee() : sweep.points.front()).info.simulation;
}

Banner sweep_banner(const Sweep& sweep, const ExperimentInfo& info) {
  Banner banner = capacity_banner(sweep, info);
  if (sweep.is_plain_curve()) banner = curve_banner(sweep).value_or(banner);
  if (info.interrupted && banner.tone == Tone::good) banner.tone = Tone::warning;
  if (has_repeats(sweep)) banner.text += " Figures are means, ± their 95% intervals across runs.";
  if (simulation_of(sweep)) banner.word = "SIMULATED: " + banner.word;
  if (const auto& band = sweep.band) {
    banner.text += fmt::format(
        " If steps are {} slower than the model's, {}, and if {} faster it is {}.",
        format_percent(band->step_time_error),
        band->low > 0 ? "the capacity is " + format_factor(band->low) : "no load passes",
        format_percent(band->faster_by.value_or(band->step_time_error)), format_factor(band->high));
  }
  return banner;
}

/// Why requests were slow at the load just above the knee. "" if that is not known.
std::string describe_limit(const Sweep& sweep) {
  const SweepPoint* beyond = sweep.beyond_knee();
  if (sweep.limit() != SweepLimit::server || sweep.is_plain_curve() || cause_at(*beyond).empty())
    return "";
  return fmt::format("At {}, {}", load_label(sweep, *beyond), cause_at(*beyond));
}

Cell result_cell(const Sweep& sweep, const SweepPoint& point) {
  const bool is_knee = &point == sweep.knee() && sweep.capacity().load &&
                       sweep.beyond_knee() != nullptr && !sweep.is_plain_curve();
  return is_knee ? Cell("passed: the knee", Tone::good) : finding_cell(point);
}

Grid point_grid(const Sweep& sweep) {
  // Headings, and the keys of their figures.
  std::vector<std::pair<std::string, std::string>> columns{
      {"Achieved", key_of(total::request_rate)}, {"Goodput", key_of(total::goodput)}};
  const bool has_curve = counts_users(sweep.axis);
  if (has_curve) {
    columns = {{"Req/s", key_of(total::request_rate)},
               {"Output tok/s", key_of(total::output_rate)},
               {"Per GPU", key_of(total::output_rate_per_gpu)},
               {"Per user", key_of(Metric::output_rate, 50)}};
  }
  columns.insert(columns.end(),
                 {{wait_name(sweep.setup()) + " p50", key_of(wait_metric_of(sweep.setup()), 50)},
                  {wait_name(sweep.setup()) + " p99", key_of(wait_metric_of(sweep.setup()), 99)},
                  {"ITL p99", key_of(Metric::itl, 99)}});
  Grid grid{.heading = {"Load", "Result"}, .text_columns = 2};
  const bool has_errors = std::ranges::any_of(
      sweep.points, [](const SweepPoint& point) { return point.error_share() > 0.0; });
  if (has_errors) grid.heading.emplace_back("Errors");
  const std::vector<Slo> slos = objectives_of(sweep);
  for (const Slo& slo : slos) {
    grid.heading.push_back(capitalized(slo.subject()));
    std::erase_if(columns, [&](const auto& column) { return column.first == grid.heading.back(); });
  }
  if (has_repeats(sweep)) grid.heading.emplace_back("Runs");
  if (!has_curve) grid.heading.emplace_back("Offered req/s");
  for (const auto& [heading, key] : columns) grid.heading.push_back(heading);
  grid.heading.emplace_back("Hits");
  for (const SweepPoint& point : sweep.points) {
    GridRow& row =
        grid.rows.emplace_back(GridRow{load_label(sweep, point), result_cell(sweep, point)});
    if (has_errors) row.push_back(error_cell(point));
    for (const Slo& slo : slos) row.push_back(objective_cell(point, slo));
    if (has_repeats(sweep)) row.emplace_back(format_count(point.summaries().size()));
    if (!has_curve) row.emplace_back(format_known(point.offered.requests));
    const RepeatedFigures figures = point.figures();
    for (const auto& [heading, key] : columns) row.emplace_back(format_repeated(figures, key));
    const auto hits = figures.find(key_of(total::cache_read));
    row.emplace_back(hits != figures.end() ? format_percent(hits->second.estimate.mean / 100)
                                           : "n/a");
  }
  return grid;
}

void write_point(JsonWriter& json, const SweepPoint& point) {
  json.field("load", point.place.load);
  json.field("folder", point.place.folder);
  json.field("finding", name_of(point.finding));
  json.field("reason", unless_empty(point.reason));
  json.field("stopped_early", point.stopped_early);
  const std::vector<Episode>& episodes = point.summary.causes.episodes;
  json.field("cause",
             episodes.empty() ? std::nullopt : std::optional(name_of(episodes.front().cause)));
  json.field("repeated", point.place.repeated);
  write_point_figures(json, point);
  json.field("warnings", point.summary.verdict.warnings);
  write_offered(json.key("offered"), point.offered);
}

/// A warning that several points share is given once.
std::vector<std::string> warnings_of_points(const Sweep& sweep) {
  std::vector<std::string> warnings;
  std::vector<std::pair<std::string, std::vector<std::string>>> loads_by_warning;
  for (const SweepPoint& point : sweep.points) {
    const std::string load = load_label(sweep, point);
    if (sweep.is_plain_curve() && !point.reason.empty())
      warnings.push_back(fmt::format("at {}: {}", load, point.reason));
    for (const std::string& warning : point.summary.verdict.warnings) {
      auto entry = std::ranges::find_if(loads_by_warning,
                                        [&](const auto& known) { return known.first == warning; });
      if (entry == loads_by_warning.end()) entry = loads_by_warning.insert(entry, {warning, {}});
      if (entry->second.empty() || entry->second.back() != load) entry->second.push_back(load);
    }
  }
  for (const auto& [warning, loads] : loads_by_warning)
    warnings.push_back(fmt::format("at {}: {}", join(loads, ", "), warning));
  return warnings;
}

Grid reason_grid(const Sweep& sweep) {
  Grid grid{.text_columns = 2};
  for (const SweepPoint& point : sweep.points) {
    for (const std::string& text : {point.reason, capitalized(cause_at(point))}) {
      if (!text.empty()) grid.rows.push_back({load_label(sweep, point), text});
    }
  }
  return grid;
}

}  // namespace

std::string wait_name(const RunInfo& info) { return info.load.body.stream ? "TTFT" : "Latency"; }

Cell finding_cell(const SweepPoint& point) {
  using enum PointFinding;
  switch (point.finding) {
    case failed:
      if (point.summary.verdict.is_valid())
        return {point.summary.backlog.sustained == false ? "not sustained" : "too narrow",
                Tone::bad};
      return {point.stopped_early ? "stopped early" : "failed", Tone::bad};
    case client_late: return {"client late", Tone::warning};
    case too_short: return {"too short to tell", Tone::warning};
    case not_delivered: return {"load not delivered", Tone::warning};
    case outage: return {"server down", Tone::warning};
    case work_not_done: return {"work not done", Tone::bad};
    case passed: break;
  }
  return {"passed", Tone::good};
}

Cell error_cell(const SweepPoint& point) {
  return {format_share(point.error_share()), point.error_share() > 0.0 ? Tone::bad : Tone::plain};
}

void write_point_figures(JsonWriter& json, const SweepPoint& point) {
  const auto seconds = [](std::optional<Nanos> time) {
    return time > 0ns ? std::optional(to_seconds(*time)) : std::nullopt;
  };
  json.field("error_rate", point.error_share());
  json.field("lengthened_to_s", seconds(point.place.duration));
  json.field("duration_needed_s",
             seconds(point.finding == PointFinding::too_short ? point.needed : 0ns));
  if (point.place.run > 0) write_across_runs(json, point.summaries());
  write_steady(json, point.info, point.summary);
}

Cell objective_cell(const SweepPoint& point, const Slo& slo) {
  // Rows that were never sent count as misses, so no percentile of the run means anything.
  if (point.stopped_early) return {"stopped", Tone::faint};
  std::vector<double> values;
  bool holds = true;
  for (const Summary& summary : point.summaries()) {
    const auto result = std::ranges::find(summary.slos, slo, &SloResult::slo);
    if (result == summary.slos.end()) return "n/a";
    holds &= result->holds();
    if (result->observed) values.push_back(*result->observed);
  }
  if (std::ranges::any_of(values, [](double value) { return std::isinf(value); }))
    return {"no reply", Tone::bad};
  const auto estimate = estimate_mean(values, repeat_confidence);
  return {estimate ? format_estimate(*estimate) : "n/a", holds ? Tone::plain : Tone::bad};
}

void write_capacity(JsonWriter& json, const Sweep& sweep, double base) {
  const auto [load, limit] = sweep.capacity();
  json.field("max_load", load ? std::optional(*load * base) : std::nullopt);
  json.field("limited_by", name_of(limit));
  if (!simulation_of(sweep)) return;
  json.key("band").object_or_null(sweep.band, [&](const CapacityBand& band) {
    json.field("low", band.low * base);
    json.field("high", band.high * base);
    json.field("step_time_error", band.step_time_error);
  });
}

std::string sweep_json(const ExperimentResults& results) {
  const Sweep& sweep = results.sweeps.front();
  return json_document([&](JsonWriter& json) {
    json.field("replay_version", version());
    json.field("axis", name_of(sweep.axis));
    if (const auto simulation = simulation_of(sweep)) write_source(json, *simulation);
    write_capacity(json, sweep);
    json.field("base_speed", base_speed(sweep));
    json.field("interrupted", results.info.interrupted);
    json.field("warnings", own_warnings(sweep, results.info));
    json.key("knee").object_or_null(sweep.capacity().load ? sweep.knee() : nullptr,
                                    [&](const SweepPoint& point) { write_point(json, point); });
    if (counts_users(sweep.axis)) write_curve(json.key("curve"), sweep);
    json.key("points").objects(sweep.points, [&](const SweepPoint& point) {
      write_point(json, point);
      write_figures_by_kind(json, point.summary);
    });
  });
}

Page sweep_page(const ExperimentResults& results) {
  const Sweep& sweep = results.sweeps.front();
  Page page{"A sweep of " + results.info.trace, count_of(sweep.points.size(), "point")};
  Section& top = page.sections.emplace_back(Section{.shown = Shown::everywhere});
  top.add(sweep_banner(sweep, results.info));
  if (sweep.points.empty()) {
    if (results.info.interrupted) top.add(Warning{std::string(unfinished_warning)});
    return page;
  }
  const RunInfo& info = sweep.setup();
  if (!info.load.body.model.empty()) page.title += " on " + printable(info.load.body.model, 100);
  if (!info.label.empty())
    page.subtitle = std::exchange(page.title, info.label) + ", " + page.subtitle;
  if (info.simulation) page.title = "SIMULATED: " + page.title;
  for (const Slo& slo : info.rules.slos)
    page.subtitle += fmt::format("; {} {}", slo.subject(), slo.bound());

  if (info.source == Source::stub) top.add(dry_run_note());
  top.add(Prose{describe_limit(sweep)});
  Charts charts = charts_against_load(sweep);
  if (counts_users(sweep.axis)) charts.insert(charts.begin(), curve_chart(sweep));
  const auto rest = charts.begin() + std::min<ptrdiff_t>(std::ssize(charts), 2);
  top.add(Charts(charts.begin(), rest));
  Grid points = point_grid(sweep);
  top.add(points, Shown::in_terminal);
  points.heading.emplace_back("Folder");
  for (size_t i = 0; i < sweep.points.size(); ++i)
    points.rows[i].emplace_back(sweep.points[i].place.folder, Tone::faint);
  top.add(std::move(points), Shown::in_files);
  top.add(
      Note{
          "Times are in ms, from when a request could first be sent, and of the requests that "
          "succeeded: where a point stopped early, they are less than they would have become. "
          "A closed loop or a rate shows its steady window. Each folder has its run's own report."},
      Shown::in_files);
  for (const std::string& warning : own_warnings(sweep, results.info)) top.add(Warning{warning});
  for (const std::string& warning : warnings_of_points(sweep)) top.add(Warning{warning});
  if (const auto simulation = simulation_of(sweep)) add_simulation_notes(top, *simulation);

  page.sections.emplace_back(Section{"Against load"}).add(Charts(rest, charts.end()));
  page.sections.emplace_back(Section{"Reasons"}).add(reason_grid(sweep));
  return page;
}

}  // namespace replay
