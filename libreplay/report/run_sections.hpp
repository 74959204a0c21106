// The sections of a run's page, and what they share.

#pragma once

#include <algorithm>
#include <utility>

#include "page/page.hpp"
#include "results/result.hpp"

namespace replay {

Section causes_section(const Results& results);
Section load_section(const Results& results);
Section kinds_section(const Results& results);
Section servers_section(const Results& results);
Section cache_section(const Results& results);
Section agents_section(const Results& results);
Section time_section(const Results& results);
Section requests_section(const Results& results);

/// TTFT and ITL over time, or what else the objectives are on, with the limits and the episodes.
Charts opening_charts(const Results& results);

Prose what_to_try(const RunData& run, const Episode& episode);

/// "http_status 500".
std::string describe_failure(const Failure& failure);

/// Its label, the three percentiles of `spread_heading` and the maximum.
GridRow spread_row(std::string label, const std::optional<Distribution>& values);
inline std::vector<std::string> spread_heading() {
  return {"Time in ms", "p50", "p90", "p99", "max"};
}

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

/// A terminal gets the details of one run, but only the opening of a page of several.
inline Shown shown_for_one_run(const Results& results) {
  return results.size() == 1 ? Shown::everywhere : Shown::in_files;
}

/// The same for figures of the requests that succeeded, which a terminal is spared if none did.
inline Shown shown_for_successes(const Results& results) {
  return results.front().summary.rows.succeeded > 0 ? shown_for_one_run(results) : Shown::in_files;
}

/// Whether any run has this figure of `total`, or the distribution of this metric.
inline bool any_run_has(const Results& results, const Naming& name) {
  return std::ranges::any_of(
      results, [&](const Result& result) { return result.summary.overall.figures.has(name); });
}

/// Whether any run has objectives, and so a goodput.
inline bool has_goodput(const Results& results) {
  return std::ranges::any_of(results,
                             [](const Result& result) { return !result.summary.slos.empty(); });
}

/// Whether --concurrency held back a request of any run.
inline bool has_cap_waits(const Results& results) {
  return std::ranges::any_of(results, [](const Result& result) {
    return result.summary.overall.figures.longest(Metric::concurrency_wait) > 0;
  });
}

}  // namespace replay
