#include "sweep/sweep_report.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/system.hpp"
#include "report/exports.hpp"
#include "report/trace_report.hpp"

namespace replay {
namespace {

std::string load_label(const Sweep& sweep, const SweepPoint& point) {
  return sweep.file.axis == LoadAxis::traces ? format_number(point.place.load) + " req/s"
                                             : fmt::format("{:.4g}x", point.place.load);
}

Banner sweep_banner(const Sweep& sweep) {
  const SweepPoint* knee = sweep.knee();
  const SweepPoint* beyond = sweep.beyond_knee();
  if (sweep.points.empty()) return {Tone::warning, "NO POINT", "No run of the sweep has ended."};
  std::string text = "No load tried was too much.";
  if (beyond != nullptr) {
    text = fmt::format("At {}{}: {}.", load_label(sweep, *beyond),
                       sweep.limit() == SweepLimit::client
                           ? " the client was late, which says nothing of the server"
                           : "",
                       beyond->reason.empty()
                           ? "TTFT p90 is over three times that of the lightest load"
                           : beyond->reason);
  }
  if (sweep.limit() == SweepLimit::turns && sweep.file.axis == LoadAxis::speed) {
    const bool has_rate = sweep.setup && sweep.setup->load.pacing.rate;
    text += has_rate ? " More conversations would raise it: use --loop and a longer --duration."
                     : " More conversations would raise it: use --scale-by copies.";
  }
  if (knee == nullptr && sweep.limit() != SweepLimit::server)
    return {Tone::warning, "NOT MEASURED", text};
  if (knee == nullptr) return {Tone::bad, "NO LOAD PASSED", text};
  const bool is_found = sweep.limit() == SweepLimit::server;
  return {is_found ? Tone::good : Tone::warning,
          (is_found ? "CAPACITY "
                    : (sweep.limit() == SweepLimit::duration ? "ROUGHLY " : "AT LEAST ")) +
              load_label(sweep, *knee),
          fmt::format("{} req/s and {} prompt tokens/s. {}", format_known(knee->offered.requests),
                      format_known(knee->offered.input_tokens), text)};
}

Grid point_grid(const Sweep& sweep) {
  Grid grid{.heading = {"Load", "Result", "Offered req/s", "Achieved", "Goodput", "TTFT p50",
                        "TTFT p99", "ITL p99", "Hits", "Folder"},
            .text_columns = 2};
  for (const SweepPoint& point : sweep.points) {
    Cell result(
        &point == sweep.knee() && sweep.beyond_knee() != nullptr ? "passed: the knee" : "passed",
        Tone::good);
    if (point.finding == SweepPoint::Finding::failed)
      result = {point.stopped_early ? "stopped early" : "failed", Tone::bad};
    if (point.finding == SweepPoint::Finding::client_late) result = {"client late", Tone::warning};
    if (point.finding == SweepPoint::Finding::too_short)
      result = {"too short to tell", Tone::warning};
    if (point.finding == SweepPoint::Finding::not_delivered)
      result = {"load not delivered", Tone::warning};
    const Figures& figures = point.summary.overall.figures;
    grid.rows.push_back({load_label(sweep, point),
                         result,
                         format_known(point.offered.requests),
                         format_known(figures.scalar(total::request_rate)),
                         format_known(figures.scalar(total::goodput)),
                         format_known(figures.percentile(Metric::ttft_from_ready, 50)),
                         format_known(figures.percentile(Metric::ttft_from_ready, 99)),
                         format_known(figures.percentile(Metric::itl, 99)),
                         format_share(point.summary.overall.cache.reported),
                         {point.place.folder, Tone::faint}});
  }
  return grid;
}

/// A line for all requests, and one for each kind. A point that says nothing of its load is in
/// none.
Chart against_load(const Sweep& sweep, std::string title, std::string unit, const auto& value_of) {
  constexpr auto x_labels =
      std::to_array<const char*>({"speed", "copies of the trace", "offered req/s"});
  Chart chart{std::move(title), std::move(unit), Axis::number,
              x_labels.at(static_cast<size_t>(sweep.file.axis))};
  if (sweep.knee() != nullptr && sweep.beyond_knee() != nullptr)
    chart.x_mark = {sweep.knee()->place.load, "knee"};
  std::set<std::string> kinds{""};
  for (const SweepPoint& point : sweep.points) {
    for (const Group& group : point.summary.kinds) {
      if (kinds.size() < 7) kinds.insert(group.kind);
    }
  }
  size_t colour = 0;
  for (const std::string& kind : kinds) {
    Line line{kind.empty() ? "all" : kind, {}, colour++};
    for (const SweepPoint& point : sweep.points) {
      if (point.finding == SweepPoint::Finding::client_late ||
          point.finding == SweepPoint::Finding::not_delivered)
        continue;
      const auto group = std::ranges::find(point.summary.kinds, kind, &Group::kind);
      Point& place = line.points.emplace_back(Point{point.place.load});
      if (kind.empty() || group != point.summary.kinds.end())
        place.y = value_of(kind.empty() ? point.summary.overall : *group);
    }
    chart.add(std::move(line));
  }
  return chart;
}

/// At the percentile of the metric's objective, if that is one that summaries have.
Chart latency_against_load(const Sweep& sweep, std::string_view name, Metric metric, Metric drawn) {
  int rank = 90;
  std::optional<Mark> limit;
  for (const SloResult& result : sweep.points.front().summary.slos) {
    const Slo& slo = result.slo;
    if (slo.kind || slo.metric != metric ||
        std::ranges::count(percentile_ranks, slo.rank.value_or(0)) == 0)
      continue;
    rank = static_cast<int>(slo.rank.value_or(0));
    limit = {slo.limit, "objective"};
  }
  Chart chart =
      against_load(sweep, fmt::format("{} p{}", name, rank), "ms",
                   [&](const Group& group) { return group.figures.percentile(drawn, rank); });
  chart.y_mark = limit;
  chart.in_markdown = metric == Metric::ttft_from_due;
  return chart;
}

Charts sweep_charts(const Sweep& sweep) {
  const auto rate = [&](const char* title, const char* unit, const Naming& name) {
    return against_load(sweep, title, unit,
                        [&](const Group& group) { return group.figures.scalar(name); });
  };
  Charts charts{
      latency_against_load(sweep, "TTFT", Metric::ttft_from_due, Metric::ttft_from_ready),
      rate("Goodput", "req/s", total::goodput),
      latency_against_load(sweep, "ITL", Metric::itl, Metric::itl),
      latency_against_load(sweep, "Latency", Metric::latency_from_due, Metric::latency_from_ready),
      rate("Output", "tok/s", total::output_rate),
      rate("Prompt cache hits", "%", total::cache_read)};
  charts[1].in_markdown = true;
  return charts;
}

void write_point(JsonWriter& json, const SweepPoint& point) {
  json.field("load", point.place.load);
  json.field("folder", point.place.folder);
  json.field("finding", name_of(point.finding));
  json.field("reason", unless_empty(point.reason));
  json.field("stopped_early", point.stopped_early);
  write_offered(json.key("offered"), point.offered);
}

}  // namespace

std::string sweep_text(const Sweep& sweep, Palette palette) {
  const Banner banner = sweep_banner(sweep);
  Grid grid = point_grid(sweep);
  grid.rows.emplace(grid.rows.begin(), grid.heading.begin(), grid.heading.end());
  for (GridRow& row : grid.rows) row.pop_back();
  return fmt::format("{}  {}\n\n{}", painted(Cell(banner.word, banner.tone), palette), banner.text,
                     format_table(painted(grid.rows, palette), 2));
}

std::string sweep_json(const Sweep& sweep) {
  return json_document([&](JsonWriter& json) {
    json.field("replay_version", version());
    json.field("axis", load_axis_names.at(static_cast<size_t>(sweep.file.axis)));
    json.field("max_load",
               sweep.knee() != nullptr ? std::optional(sweep.knee()->place.load) : std::nullopt);
    json.field("limited_by", sweep_limit_names.at(static_cast<size_t>(sweep.limit())));
    json.key("knee").object_or_null(sweep.knee(),
                                    [&](const SweepPoint& point) { write_point(json, point); });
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
  page.title += " on " + printable(info.load.body.model, 100);
  for (const Slo& slo : info.rules.slos)
    page.subtitle += fmt::format("; {} {}", slo.subject(), slo.bound());
  Section& points = page.sections.front();
  points.add(point_grid(sweep));
  points.parts.emplace_back(
      Note{"Times are in ms, from when a request could first be sent, and of the requests that "
           "succeeded: where a point "
           "stopped early, "
           "they are less than they would have become. Each folder has its run's own report."});
  if (info.source == Source::stub)
    points.parts.emplace_back(Note{"A dry run against the stub measures no model.", Tone::warning});
  page.sections.emplace_back(Section{"Against load"}).add(sweep_charts(sweep));
  Grid reasons{.text_columns = 2};
  for (const SweepPoint& point : sweep.points) {
    if (!point.reason.empty()) reasons.rows.push_back({load_label(sweep, point), point.reason});
    for (const std::string& warning : point.summary.verdict.warnings)
      reasons.rows.push_back({load_label(sweep, point), {warning, Tone::warning}});
  }
  page.sections.emplace_back(Section{"Reasons and warnings"}).add(std::move(reasons));
  return page;
}

}  // namespace replay
