#pragma once

#include "page/page.hpp"
#include "results/result.hpp"

namespace replay {

/// The report of one run or, with a line a run in each panel, of several.
Page run_page(const Results& results);

/// For the page of several runs, if it is to follow another opening.
void retitle_opening(Page& page, std::string title);

// Its sections, in their order.
Section headline_section(const Results& results);
Section causes_section(const Results& results);
Section load_section(const Results& results);
Section kinds_section(const Results& results);
Section servers_section(const Results& results);
Section cache_section(const Results& results);
Section time_section(const Results& results);
Section requests_section(const Results& results);
Section passed_section(const Results& results);
Section setup_section(const Results& results);
Section client_section(const Results& results);

/// TTFT and ITL over time, or what else the objectives are on, with the limits and the episodes.
Charts opening_charts(const Results& results);
Grid objectives_grid(const Results& results);

/// "Measured by replay 0.1.0, 2027-01-15 08:00 UTC".
std::string describe_origin(const RunData& run);

/// The lines for those of `slos` that are on `metric`, or on another name for it.
std::vector<Mark> limits_on(const std::vector<Slo>& slos, Metric metric);
/// Of those, the one whose percentile a chart should show: a general one before that of a kind.
const Slo* leading_objective(const std::vector<Slo>& slos, Metric metric);

/// Adds `rows_of(result)` to `grid` for each run, after a column of their labels if there are
/// several.
Grid grid_of_runs(const Results& results, Grid grid, const auto& rows_of) {
  const bool several = results.size() > 1;
  if (several) ++grid.text_columns;
  if (several && !grid.heading.empty()) grid.heading.insert(grid.heading.begin(), "Run");
  for (const Result& result : results) {
    std::string label = result.label;
    for (GridRow& row : rows_of(result)) {
      if (several) row.emplace(row.begin(), std::exchange(label, ""));
      grid.rows.push_back(std::move(row));
    }
  }
  return grid;
}

/// Gives `chart` the `lines_of(result)` of one run, or the first of them for each of several.
Chart chart_of_runs(const Results& results, Chart chart, const auto& lines_of) {
  for (size_t run = 0; run < results.size(); ++run) {
    std::vector<Line> lines = lines_of(results[run]);
    if (results.size() > 1) lines = {{results[run].label, lines.front().points, run}};
    for (Line& line : lines) chart.add(std::move(line));
  }
  return chart;
}

/// Whether any run has objectives, and so a goodput.
bool has_goodput(const Results& results);

/// Whether any run has more than cache figures.
bool has_times(const Results& results);

/// Whether --concurrency held back a request of any run.
bool has_cap_waits(const Results& results);

/// The hit rate, in percent, against the capacity.
Line curve_line(std::string name, const std::vector<CurvePoint>& curve, uint64_t input_tokens);

}  // namespace replay
