// A run's figures over time.

#include <algorithm>
#include <functional>
#include <set>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/causes.hpp"
#include "report/run_page.hpp"
#include "report/run_sections.hpp"

namespace replay {
namespace {

using Value = std::optional<double>;

/// A line's name, and how it follows from a window of ours or from one of the server's.
template <typename Source>
struct Plot {
  std::string name;
  std::function<Value(const Source&)> value;
  bool dashed = false;
};

Plot<Window> scalar_plot(std::string name, const Naming& figure) {
  return {std::move(name),
          [&figure](const Window& window) { return window.figures.scalar(figure); }};
}

Plot<Window> rank_plot(Metric metric, int rank, const std::optional<std::string>& kind) {
  return {fmt::format("p{}", rank), [=](const Window& window) {
            if (!kind) return shown_percentile(window.figures, metric, rank);
            const auto own = window.of_kinds.find(*kind);
            return own != window.of_kinds.end() ? shown_percentile(own->second, metric, rank)
                                                : Value();
          }};
}

Plot<ServerActivity> level_plot(std::string name, std::optional<Level> ServerActivity::* member,
                                double scale = 1) {
  return {std::move(name), [=](const ServerActivity& window) {
            return window.*member ? Value((window.*member)->mean * scale) : std::nullopt;
          }};
}

Plot<ServerActivity> rate_plot(std::string name, Value ServerActivity::* member) {
  return {std::move(name),
          [=](const ServerActivity& window) { return window.time.per_second(window.*member); }};
}

Plot<ServerActivity> tier_plot(std::string name, Value ServerHits::* tier) {
  return {std::move(name),
          [=](const ServerActivity& window) { return in_percent(window.hits.*tier); }};
}

/// A last window of under half the width would show its few requests as a spike.
std::vector<Point> points_of(const Result& result, const Plot<Window>& plot) {
  std::vector<Point> points;
  for (const Window& window : result.breakdown.windows) {
    if (points.size() > 1 && 2 * window.length < result.breakdown.window_width) break;
    points.push_back({to_seconds(window.start), plot.value(window)});
  }
  return points;
}

std::vector<Point> points_of(const Result& result, const Plot<ServerActivity>& plot) {
  const std::vector<ServerActivity>& windows = result.summary.server.windows;
  std::vector<Point> points;
  for (const ServerActivity& window : windows) {
    if (points.size() > 1 && 2 * window.time.length() < windows.front().time.length()) break;
    points.push_back({to_seconds(window.time.from - result.run.info.start), plot.value(window)});
  }
  return points;
}

/// With several runs only the first plot is drawn, and the title says which that is.
template <typename Source>
Chart panel(const Results& results, std::string title, std::string unit,
            const std::vector<Plot<Source>>& plots, bool in_markdown = false) {
  if (results.size() > 1 && plots.size() > 1) title += ", " + plots.front().name;
  const Chart chart{.title = title,
                    .unit = std::move(unit),
                    .x_label = "time into the run",
                    .in_markdown = in_markdown};
  return chart_of_runs(results, chart, [&](const Result& result) {
    constexpr size_t grey = 7;
    std::vector<Line> lines;
    lines.reserve(plots.size());
    for (const Plot<Source>& plot : plots)
      lines.push_back(
          {plot.name, points_of(result, plot), plot.dashed ? grey : lines.size(), plot.dashed});
    return lines;
  });
}

/// TTFT, ITL, latency or stalls of all requests or of one kind, at the percentile of their
/// objective among others.
Chart latency_panel(const Results& results, std::string title, Metric metric, bool in_markdown,
                    const std::optional<std::string>& kind = std::nullopt) {
  std::vector<Slo> slos = results.front().run.info.rules.slos;
  std::erase_if(slos, [&](const Slo& slo) { return slo.kind != kind; });
  const Slo* leading = leading_objective(slos, metric);
  const double wanted = leading != nullptr ? leading->rank.value_or(90) : 90;
  const int rank =
      std::ranges::min(percentile_ranks, {}, [&](int known) { return std::abs(known - wanted); });
  std::vector<int> ranks{50, rank == 50 || rank == 99 ? 90 : rank, 99};
  if (kind) title += " of " + printable(*kind, 40);
  if (results.size() > 1) {
    ranks = {rank};
    title += fmt::format(" p{}", rank);
  }
  std::vector<Plot<Window>> plots;
  plots.reserve(ranks.size());
  for (const int each : ranks) plots.push_back(rank_plot(metric, each, kind));
  Chart chart = panel(results, std::move(title), "ms", plots, in_markdown);
  chart.y_marks = limits_on(slos, metric);
  return chart;
}

bool opens_with_latency(const Results& results) {
  const RunInfo& info = results.front().run.info;
  return !info.load.body.stream || !limits_on(info.rules.slos, Metric::latency).empty();
}

void shade_episodes(const Results& results, Charts& charts, bool with_labels) {
  if (results.size() > 1) return;
  const Nanos start = results.front().run.info.start;
  const Nanos width = results.front().breakdown.window_width;
  std::vector<Shade> shades;
  const Causes& causes = results.front().summary.causes;
  const std::vector<const Episode*> main = main_episodes(causes);
  for (const Episode& episode : causes.episodes) {
    // The label of a minor cause would run into the next episode, and seem to name that one.
    const bool is_named =
        with_labels && std::ranges::count(main, episode.cause, &Episode::cause) > 0;
    // A window is drawn at its start.
    shades.push_back({to_seconds((episode.time.from - start) / width * width),
                      to_seconds(episode.time.to - start),
                      is_named ? std::string(title_of(episode.cause)) : ""});
  }
  std::ranges::sort(shades, {}, &Shade::from);
  for (Chart& chart : charts) chart.shades = shades;
}

Charts client_panels(const Results& results) {
  std::vector rates{scalar_plot("succeeded", total::request_rate)};
  if (has_goodput(results)) rates.push_back(scalar_plot("met the objectives", total::goodput));
  rates.push_back({"offered", &Window::offered_rate, true});
  Charts charts{
      panel(results, "Requests", "req/s", rates),
      panel<Window>(results, "In flight", "requests", {{"mean", &Window::mean_in_flight}}),
      panel<Window>(results, "Input", "tok/s", {scalar_plot("input", total::input_rate)}),
      panel<Window>(results, "Output", "tok/s", {scalar_plot("output", total::output_rate)}, true),
      panel<Window>(results, "Prompt cache hits", "%",
                    {scalar_plot("reported", total::cache_read)})};
  if (!opens_with_latency(results))
    charts.push_back(latency_panel(results, "Latency", Metric::latency, false));
  if (std::ranges::any_of(results,
                          [](const Result& result) { return result.summary.rows.failed > 0; })) {
    charts.insert(
        charts.begin() + 1,
        panel<Window>(results, "Errors", "req/s", {{"failed", &Window::failures_a_second}}, true));
    if (results.size() == 1 && !charts[1].lines.empty())
      charts[1].lines.front().colour = 4;  // Red.
  }
  return charts;
}

Charts server_panels(const Results& results) {
  using Activity = ServerActivity;
  Charts charts{
      panel<Activity>(
          results, "Server: hits by tier", "%",
          {tier_plot("overall", &ServerHits::overall), tier_plot("GPU", &ServerHits::gpu),
           tier_plot("CPU", &ServerHits::cpu), tier_plot("disk", &ServerHits::disk),
           tier_plot("external", &ServerHits::external)}),
      panel<Activity>(results, "Server: cache traffic", "tok/s",
                      {rate_plot("evicted", &Activity::evicted_tokens),
                       rate_plot("loaded back", &Activity::loaded_back_tokens)}),
      panel<Activity>(results, "Server: memory in use", "%",
                      {level_plot("KV cache", &Activity::kv_usage, 100),
                       level_plot("host cache", &Activity::host_cache_usage, 100)}),
      panel<Activity>(
          results, "Server: queue", "requests",
          {level_plot("waiting", &Activity::waiting), level_plot("running", &Activity::running)}),
      panel<Activity>(results, "Server: preemptions", "a second",
                      {rate_plot("preempted", &Activity::preemptions)}),
      panel<Activity>(results, "GPU power", "W", {level_plot("all GPUs", &Activity::power_w)})};
  if (results.size() == 1) {  // A tier that never hit is most likely not there.
    std::erase_if(charts.front().lines, [](const Line& line) {
      return line.colour > 0 && Chart{.lines = {line}}.highest() == 0;
    });
  }
  return charts;
}

Grid window_table(const Result& result, bool several) {
  Grid grid{
      fmt::format("The windows of {}{} as a table", format_duration(result.breakdown.window_width),
                  several ? " of " + result.label : ""),
      {"Start (m:ss)", "Requests", "Errors", "RPS", "Input tok/s", "Output tok/s", "In-flight",
       "TTFT p50", "TTFT p90", "TTFT p99", "ITL p50", "ITL p90", "Hit"},
      {},
      1,
      true};
  for (const Window& window : result.breakdown.windows) {
    if (window.is_empty) continue;
    const Figures& figures = window.figures;
    GridRow row{format_clock(window.start) + (window.partial ? "*" : ""),
                format_count(figures.count(total::requests)),
                format_count(figures.count(total::errors))};
    for (const Value value :
         {figures.scalar(total::request_rate), figures.scalar(total::input_rate),
          figures.scalar(total::output_rate), window.mean_in_flight(),
          shown_percentile(figures, Metric::ttft, 50), shown_percentile(figures, Metric::ttft, 90),
          shown_percentile(figures, Metric::ttft, 99), figures.percentile(Metric::itl, 50),
          figures.percentile(Metric::itl, 90)}) {
      row.emplace_back(format_known(value));
    }
    row.emplace_back(format_share(window.hit_rate()));
    grid.rows.push_back(std::move(row));
  }
  return grid;
}

}  // namespace

bool is_on(const Slo& slo, Metric metric) {
  return slo.metric == metric || (metric == Metric::ttft && slo.metric == Metric::ttft_from_due) ||
         (metric == Metric::latency && slo.metric == Metric::latency_from_due);
}

std::vector<Mark> limits_on(const std::vector<Slo>& slos, Metric metric) {
  std::vector<Mark> marks;
  for (const Slo& slo : slos) {
    if (!is_on(slo, metric)) continue;
    marks.push_back({slo.limit,
                     fmt::format("{}{}limit {}", slo.kind ? printable(*slo.kind, 20) + ": " : "",
                                 slo.rank ? fmt::format("p{} ", format_plain(*slo.rank, 6)) : "",
                                 format_ms(slo.limit)),
                     true});
  }
  return marks;
}

const Slo* leading_objective(const std::vector<Slo>& slos, Metric metric) {
  const Slo* leading = nullptr;
  const auto weight = [](const Slo& slo) { return std::pair(!slo.kind, slo.rank); };
  for (const Slo& slo : slos) {
    if (is_on(slo, metric) && (leading == nullptr || weight(slo) > weight(*leading)))
      leading = &slo;
  }
  return leading;
}

Charts opening_charts(const Results& results) {
  Charts charts{latency_panel(results, "TTFT", Metric::ttft, true),
                latency_panel(results, "ITL", Metric::itl, false)};
  if (opens_with_latency(results))
    charts.push_back(latency_panel(results, "Latency", Metric::latency, true));
  // A kind's objective is drawn over that kind's own curve.
  for (const auto& [title, metric] : {std::pair("TTFT", Metric::ttft),
                                      {"ITL", Metric::itl},
                                      {"Latency", Metric::latency},
                                      {"Longest stall", Metric::longest_stall}}) {
    std::set<std::optional<std::string>> kinds;
    for (const Slo& slo : results.front().run.info.rules.slos) {
      if (is_on(slo, metric) && (slo.kind || metric == Metric::longest_stall))
        kinds.insert(slo.kind);
    }
    for (const auto& kind : kinds)
      charts.push_back(latency_panel(results, title, metric, true, kind));
  }
  shade_episodes(results, charts, true);
  return charts;
}

Section time_section(const Results& results) {
  Section section{"Over time"};
  Charts charts = client_panels(results);
  std::ranges::move(server_panels(results), std::back_inserter(charts));
  if (results.size() == 1 && results.front().summary.rows.succeeded == 0) {
    std::erase_if(charts, [](const Chart& chart) { return chart.highest() == 0; });
  }
  shade_episodes(results, charts, false);
  section.add(std::move(charts));
  if (section.parts.empty()) return section;
  section.add(
      Note{"Output tokens count when they arrived, and a request's other figures when it started. "
           "Shaded stretches are the slow episodes. The table has times in ms, leaves out windows "
           "in which nothing happened, and marks with * one that the end cut short."});
  for (const Result& result : results) section.add(window_table(result, results.size() > 1));
  return section;
}

}  // namespace replay
