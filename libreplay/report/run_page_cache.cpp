#include <fmt/format.h>

#include "report/console.hpp"
#include "report/run_page.hpp"
#include "report/server_report.hpp"

namespace replay {
namespace {

std::vector<GridRow> hit_rows(const Result& result) {
  const HitRates& ours = result.summary.overall.cache;
  const ServerHits& server = result.summary.server.whole.hits;
  return {{format_share(ours.ideal), format_share(ours.predicted), format_share(ours.reported),
           format_share(server.overall), format_share(server.gpu), format_share(server.cpu),
           format_share(server.disk), format_share(server.external)}};
}

std::vector<GridRow> remark_rows(const Result& result) {
  std::vector<GridRow> rows;
  for (const std::string& text : describe_shortfalls(result.summary.shortfalls))
    rows.push_back({rows.empty() ? "Missed hits" : "", text});
  if (!result.run.cache_reported && result.summary.rows.succeeded > 0)
    rows.push_back({"Replies", describe_unreported(result.run)});
  for (const auto& line : server_lines(result.run, result.summary.server))
    rows.push_back({line[0].empty() ? "Server's hits" : line[0], line[1]});
  if (const std::string rounds = describe_prefill_rounds(result.summary); !rounds.empty())
    rows.push_back({"Prefill", rounds});
  return first_rows(std::move(rows));
}

Chart capacity_chart(const Results& results) {
  Chart chart{"Hit rate that the trace allows", "%", Axis::tokens,
              "capacity of one LRU cache, in tokens"};
  chart.in_markdown = true;
  if (const auto reported = results.front().summary.overall.cache.reported;
      reported && results.size() == 1) {
    chart.y_marks = {{*reported * 100, "this run: " + format_percent(*reported)}};
  }
  return chart_of_runs(results, chart, [](const Result& result) {
    return std::vector{curve_line("LRU", result.run.capacity_curve, result.run.curve_tokens)};
  });
}

Chart hits_by_length(const Results& results) {
  return chart_of_runs(
      results, {"Reported hits by prompt length", "%", Axis::tokens, "prompt tokens, up to"},
      [](const Result& result) {
        Line line{"reported"};
        for (const LengthBand& band : result.breakdown.by_length)
          line.points.push_back({static_cast<double>(band.to), in_percent(band.hit_rate)});
        return std::vector{line};
      });
}

}  // namespace

Line curve_line(std::string name, const std::vector<CurvePoint>& curve, uint64_t input_tokens) {
  Line line{std::move(name)};
  for (const CurvePoint& point : curve) {
    const uint64_t capacity = point.capacity;
    // The foot of the curve, far below any real cache, would take half of the axis.
    if (capacity == 0 || capacity < curve.back().capacity / 3000) continue;
    line.points.push_back(
        {static_cast<double>(capacity), in_percent(point.hit_rate(input_tokens))});
  }
  return line;
}

Section cache_section(const Results& results) {
  Section section{"Cache"};
  section.add(grid_of_runs(
      results,
      {.heading = {"Ideal", "Predicted", "Reported", "Server's", "GPU", "CPU", "Disk", "External"},
       .text_columns = 0},
      hit_rows));
  section.parts.emplace_back(
      Note{"Shares of prompt tokens. Ideal is with unlimited capacity, and predicted with the "
           "run's --tier flags. "
           "Reported is from the replies, and the rest from the server's own counters."});
  section.add(Charts{capacity_chart(results), hits_by_length(results)});
  section.add(grid_of_runs(results, {.text_columns = 2}, remark_rows));
  return section;
}

}  // namespace replay
