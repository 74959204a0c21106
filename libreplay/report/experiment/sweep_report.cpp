#include "report/experiment/sweep_report.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/system.hpp"
#include "report/experiment/curve_report.hpp"
#include "report/experiment/repeats_report.hpp"
#include "report/experiment/sweep_charts.hpp"
#include "report/exports.hpp"
#include "report/setup.hpp"

namespace replay {
namespace {

bool has_repeats(const Sweep& sweep) { return sweep.runs.size() > sweep.points.size(); }

std::string wait_name(const Sweep& sweep) {
  return sweep.wait_metric() == Metric::ttft_from_ready ? "TTFT" : "Latency";
}

/// With --duration, a higher speed gets further into the trace, and later rows have more hits.
std::optional<std::string> warning_of_other_rows(const Sweep& sweep) {
  if (sweep.file.axis != LoadAxis::speed || sweep.points.empty()) return std::nullopt;
  const SweepPoint& low = sweep.points.front();
  const SweepPoint* knee = sweep.knee();
  const SweepPoint& high = knee != nullptr && knee != &low ? *knee : sweep.points.back();
  if (high.planned_rows * 10 <= low.planned_rows * 11) return std::nullopt;
  std::string text = fmt::format("the points play different rows, {} at {} and {} at {}",
                                 format_count(low.planned_rows), load_label(sweep, low),
                                 format_count(high.planned_rows), load_label(sweep, high));
  const auto hits_of = [](const SweepPoint& point) {
    const HitRates& rates = point.summary.overall.cache;
    return rates.reported ? rates.reported : rates.ideal;
  };
  if (hits_of(high) > hits_of(low).value_or(1) + 0.02) {
    text += fmt::format(
        ", and the hit rate rises with them from {} to {}, which favours the higher loads",
        format_share(hits_of(low)), format_share(hits_of(high)));
  }
  return text + "; --scale-by copies plays the same rows at each load";
}

/// Those of the sweep as a whole.
std::vector<std::string> own_warnings(const Sweep& sweep) {
  std::vector<std::string> warnings;
  if (sweep.file.interrupted)
    warnings.emplace_back("the sweep was interrupted; repeat its command with this --out to go on");
  if (const auto rows = warning_of_other_rows(sweep)) warnings.push_back(*rows);
  for (const SweepPoint& point : sweep.points) {
    if (!point.place.repeated) continue;
    warnings.push_back(
        fmt::format("the failure at {} was out of line with its neighbours, and the run that is "
                    "shown is its second{}",
                    load_label(sweep, point),
                    point.finding == SweepPoint::Finding::failed ? ", which failed too" : ""));
  }
  return warnings;
}

std::string on_top_of_speed(const Sweep& sweep, const SweepPoint& point) {
  if (std::abs(sweep.base_speed - 1) < 1e-9 || sweep.file.axis >= LoadAxis::traces) return "";
  return fmt::format("On top of --speed {}, so {} the trace's own load. ",
                     format_plain(sweep.base_speed),
                     format_factor(sweep.base_speed * point.place.load));
}

Banner capacity_banner(const Sweep& sweep) {
  const SweepPoint* knee = sweep.knee();
  const SweepPoint* beyond = sweep.beyond_knee();
  if (sweep.points.empty()) return {Tone::warning, "NO POINT", "No run of the sweep has ended."};
  std::string text = "No load tried was too much.";
  if (beyond != nullptr) {
    text = fmt::format("At {}, {}{}.", load_label(sweep, *beyond),
                       sweep.limit() == SweepLimit::client
                           ? "the client was late, which says nothing of the server: "
                           : "",
                       beyond->reason.empty()
                           ? wait_name(sweep) + " p90 is over three times that of the lightest load"
                           : beyond->reason);
  }
  const auto undelivered =
      std::ranges::find(sweep.points, SweepPoint::Finding::not_delivered, &SweepPoint::finding);
  const bool also_undelivered =
      beyond != nullptr && beyond->is_unconfirmed && undelivered != sweep.points.end();
  if (also_undelivered)
    text += fmt::format(" At {}, {}.", load_label(sweep, *undelivered), undelivered->reason);
  if ((sweep.limit() == SweepLimit::turns || also_undelivered) &&
      sweep.file.axis == LoadAxis::speed) {
    const bool has_rate = sweep.setup && sweep.setup->load.pacing.rate;
    text += has_rate ? " More conversations would raise it: use --loop and a longer --duration."
                     : " More conversations would raise it: use --scale-by copies.";
  }
  if (knee == nullptr && sweep.limit() != SweepLimit::server)
    return {Tone::warning, "NOT MEASURED", text};
  if (knee == nullptr) return {Tone::bad, "NO LOAD PASSED", text};
  const bool is_found = sweep.limit() == SweepLimit::server && !sweep.file.interrupted;
  return {is_found ? Tone::good : Tone::warning,
          (is_found ? "CAPACITY "
                    : (sweep.limit() == SweepLimit::duration ? "ROUGHLY " : "AT LEAST ")) +
              load_label(sweep, *knee),
          fmt::format("{}The deployment takes {} req/s and {} prompt tokens/s. {}",
                      on_top_of_speed(sweep, *knee), format_known(knee->offered.requests),
                      format_known(knee->offered.input_tokens), text)};
}

/// With the caveats of the knee, or else of the lightest load.
std::optional<SimulationInfo> simulation_of(const Sweep& sweep) {
  if (!sweep.setup || !sweep.setup->simulation || sweep.points.empty()) return std::nullopt;
  SimulationInfo simulation = *sweep.setup->simulation;
  simulation.caveats = (sweep.knee() != nullptr ? *sweep.knee() : sweep.points.front()).caveats;
  return simulation;
}

Banner sweep_banner(const Sweep& sweep) {
  Banner banner = capacity_banner(sweep);
  if (is_plain_curve(sweep)) banner = curve_banner(sweep).value_or(banner);
  if (has_repeats(sweep)) banner.text += " Figures are means, ± their 95% intervals across runs.";
  if (simulation_of(sweep)) banner.word = "SIMULATED: " + banner.word;
  if (const auto& band = sweep.file.band) {
    banner.text += fmt::format(
        " If steps are {0} slower than the model's, {1}, and if {0} faster it is {2}.",
        format_percent(band->step_time_error),
        band->low > 0 ? "the capacity is " + format_factor(band->low) : "no load passes",
        format_factor(band->high));
  }
  return banner;
}

/// Why requests were slow at the load just above the knee. "" if that is not known.
std::string describe_limit(const Sweep& sweep) {
  const SweepPoint* beyond = sweep.beyond_knee();
  if (sweep.limit() != SweepLimit::server || is_plain_curve(sweep) || beyond->cause.empty())
    return "";
  return fmt::format("At {}, {}", load_label(sweep, *beyond), beyond->cause);
}

/// The value of an objective's own percentile, as the mean over a point's runs.
Cell objective_cell(const SweepPoint& point, size_t objective) {
  // Its rows that were never sent count as misses, so it has no percentile that means anything.
  if (point.stopped_early) return {"stopped", Tone::faint};
  std::vector<double> values;
  bool holds = true;
  for (const Summary& summary : point.summaries()) {
    if (objective >= summary.slos.size()) return "n/a";
    holds &= summary.slos[objective].holds();
    if (const auto observed = summary.slos[objective].observed) values.push_back(*observed);
  }
  if (std::ranges::any_of(values, [](double value) { return std::isinf(value); }))
    return {"no reply", Tone::bad};
  const auto estimate = estimate_mean(values, repeat_confidence);
  return {estimate ? format_estimate(*estimate) : "n/a", holds ? Tone::plain : Tone::bad};
}

Cell result_cell(const Sweep& sweep, const SweepPoint& point) {
  using enum SweepPoint::Finding;
  switch (point.finding) {
    case failed: return {point.stopped_early ? "stopped early" : "failed", Tone::bad};
    case client_late: return {"client late", Tone::warning};
    case too_short: return {"too short to tell", Tone::warning};
    case not_delivered: return {"load not delivered", Tone::warning};
    case outage: return {"server down", Tone::warning};
    case work_not_done: return {"work not done", Tone::bad};
    case passed: break;
  }
  const bool is_knee =
      &point == sweep.knee() && sweep.beyond_knee() != nullptr && !is_plain_curve(sweep);
  return {is_knee ? "passed: the knee" : "passed", Tone::good};
}

Grid point_grid(const Sweep& sweep) {
  // Headings, and the keys of their figures.
  std::vector<std::pair<std::string, std::string>> columns{
      {"Achieved", key_of(total::request_rate)}, {"Goodput", key_of(total::goodput)}};
  const bool has_curve = counts_users(sweep.file.axis);
  if (has_curve) {
    columns = {{"Req/s", key_of(total::request_rate)},
               {"Output tok/s", key_of(total::output_rate)},
               {"Per GPU", key_of(total::output_rate_per_gpu)},
               {"Per user", key_of(Metric::output_rate, 50)}};
  }
  columns.insert(columns.end(), {{wait_name(sweep) + " p50", key_of(sweep.wait_metric(), 50)},
                                 {wait_name(sweep) + " p99", key_of(sweep.wait_metric(), 99)},
                                 {"ITL p99", key_of(Metric::itl, 99)}});
  Grid grid{.heading = {"Load", "Result"}, .text_columns = 2};
  const std::vector<Slo> slos = sweep.setup ? sweep.setup->rules.slos : std::vector<Slo>();
  for (const Slo& slo : slos) {
    grid.heading.push_back(capitalized(slo.subject()));
    std::erase_if(columns, [&](const auto& column) { return column.first == grid.heading.back(); });
  }
  if (has_repeats(sweep)) grid.heading.emplace_back("Runs");
  if (!has_curve) grid.heading.emplace_back("Offered req/s");
  for (const auto& [heading, key] : columns) grid.heading.push_back(heading);
  grid.heading.insert(grid.heading.end(), {"Hits", "Folder"});
  for (const SweepPoint& point : sweep.points) {
    GridRow& row =
        grid.rows.emplace_back(GridRow{load_label(sweep, point), result_cell(sweep, point)});
    for (size_t objective = 0; objective < slos.size(); ++objective)
      row.push_back(objective_cell(point, objective));
    if (has_repeats(sweep)) row.emplace_back(format_count(point.summaries().size()));
    if (!has_curve) row.emplace_back(format_known(point.offered.requests));
    const RepeatedFigures figures = point.figures();
    for (const auto& [heading, key] : columns) row.emplace_back(format_repeated(figures, key));
    const auto hits = figures.find(key_of(total::cache_read));
    row.emplace_back(hits != figures.end() ? format_percent(hits->second.estimate.mean / 100)
                                           : "n/a");
    row.emplace_back(point.place.folder, Tone::faint);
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
  if (point.place.run > 0) write_across_runs(json.key("across_runs"), point.figures());
  json.field("warnings", point.summary.verdict.warnings);
  write_offered(json.key("offered"), point.offered);
}

}  // namespace

void write_capacity(JsonWriter& json, const Sweep& sweep) {
  json.field("max_load",
             sweep.knee() != nullptr ? std::optional(sweep.knee()->place.load) : std::nullopt);
  json.field("limited_by", sweep_limit_names.at(static_cast<size_t>(sweep.limit())));
  if (!simulation_of(sweep)) return;
  json.key("band").object_or_null(sweep.file.band, [&](const CapacityBand& band) {
    json.field("low", band.low);
    json.field("high", band.high);
    json.field("step_time_error", band.step_time_error);
  });
}

std::string sweep_text(const Sweep& sweep, Palette palette) {
  const Banner banner = sweep_banner(sweep);
  Grid grid = point_grid(sweep);
  grid.rows.emplace(grid.rows.begin(), grid.heading.begin(), grid.heading.end());
  for (GridRow& row : grid.rows) row.pop_back();
  const std::string limit = describe_limit(sweep);
  return fmt::format("{}  {}\n\n{}{}", painted(Cell(banner.word, banner.tone), palette),
                     banner.text, limit.empty() ? "" : wrapped(limit) + '\n',
                     format_table(painted(grid.rows, palette), 2));
}

std::string sweep_warnings_text(const Sweep& sweep, Palette palette) {
  std::vector<std::string> warnings = own_warnings(sweep);
  for (const SweepPoint& point : sweep.points) {
    if (is_plain_curve(sweep) && !point.reason.empty())
      warnings.push_back(fmt::format("at {}: {}", load_label(sweep, point), point.reason));
  }
  std::vector<std::pair<std::string, std::vector<std::string>>> loads_by_warning;
  for (const SweepPoint& point : sweep.points) {
    for (const std::string& warning : point.summary.verdict.warnings) {
      auto entry = std::ranges::find_if(loads_by_warning,
                                        [&](const auto& known) { return known.first == warning; });
      if (entry == loads_by_warning.end()) entry = loads_by_warning.insert(entry, {warning, {}});
      if (std::string load = load_label(sweep, point);
          entry->second.empty() || entry->second.back() != load)
        entry->second.push_back(std::move(load));
    }
  }
  for (const auto& [warning, loads] : loads_by_warning)
    warnings.push_back(fmt::format("at {}: {}", join(loads, ", "), warning));
  std::string text = warnings.empty() ? "" : "\n";
  for (const std::string& warning : warnings)
    text += fmt::format("  {} {}\n", palette.paint("warning:", Colour::yellow), warning);
  if (const auto simulation = simulation_of(sweep))
    text += '\n' + simulation_text(*simulation, palette);
  return text;
}

std::string sweep_json(const Sweep& sweep) {
  return json_document([&](JsonWriter& json) {
    json.field("replay_version", version());
    json.field("axis", load_axis_names.at(static_cast<size_t>(sweep.file.axis)));
    if (const auto simulation = simulation_of(sweep)) write_source(json, *simulation);
    write_capacity(json, sweep);
    json.field("base_speed", sweep.base_speed);
    json.field("warnings", own_warnings(sweep));
    json.key("knee").object_or_null(sweep.knee(),
                                    [&](const SweepPoint& point) { write_point(json, point); });
    if (counts_users(sweep.file.axis)) write_curve(json.key("curve"), sweep);
    json.key("points").objects(sweep.points, [&](const SweepPoint& point) {
      write_point(json, point);
      write_figures_by_kind(json, point.summary);
    });
  });
}

Page sweep_page(const Sweep& sweep) {
  Page page{"A sweep of " + sweep.file.trace,
            count_of(sweep.points.size(), "point"),
            {{"", {sweep_banner(sweep)}}}};
  if (!sweep.setup) return page;
  const RunInfo& info = *sweep.setup;
  if (!info.load.body.model.empty()) page.title += " on " + printable(info.load.body.model, 100);
  if (!info.label.empty())
    page.subtitle = std::exchange(page.title, info.label) + ", " + page.subtitle;
  if (info.simulation) page.title = "SIMULATED: " + page.title;
  for (const Slo& slo : info.rules.slos)
    page.subtitle += fmt::format("; {} {}", slo.subject(), slo.bound());
  Section& points = page.sections.front();
  if (std::string limit = describe_limit(sweep); !limit.empty())
    points.parts.emplace_back(Prose{std::move(limit)});
  Charts charts = charts_against_load(sweep);
  if (counts_users(sweep.file.axis)) charts.insert(charts.begin(), curve_chart(sweep));
  const auto rest = charts.begin() + std::min<ptrdiff_t>(std::ssize(charts), 2);
  points.add(Charts(charts.begin(), rest));
  points.add(point_grid(sweep));
  for (const std::string& warning : own_warnings(sweep))
    points.parts.emplace_back(Note{capitalized(warning), Tone::warning});
  points.parts.emplace_back(
      Note{"Times are in ms, from when a request could first be sent, and of the requests that "
           "succeeded: where a point stopped early, they are less than they would have become. "
           "Each folder has its run's own report."});
  if (info.source == Source::stub)
    points.parts.emplace_back(Note{"A dry run against the stub measures no model.", Tone::warning});
  if (const auto simulation = simulation_of(sweep)) add_simulation_notes(points, *simulation);
  page.sections.emplace_back(Section{"Against load"}).add(Charts(rest, charts.end()));
  Grid reasons{.text_columns = 2};
  for (const SweepPoint& point : sweep.points) {
    if (!point.reason.empty()) reasons.rows.push_back({load_label(sweep, point), point.reason});
    if (!point.cause.empty())
      reasons.rows.push_back({load_label(sweep, point), capitalized(point.cause)});
    for (const std::string& warning : point.summary.verdict.warnings)
      reasons.rows.push_back({load_label(sweep, point), {warning, Tone::warning}});
  }
  page.sections.emplace_back(Section{"Reasons and warnings"}).add(std::move(reasons));
  return page;
}

}  // namespace replay
