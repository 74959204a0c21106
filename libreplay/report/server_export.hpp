#pragma once

#include <functional>
#include <string>

#include "results/run_data.hpp"
#include "results/server/series.hpp"

namespace replay {

/// server_metrics_export.json: statistics for every scraped series, in AIPerf's shape.
std::string server_metrics_json(const RunData& run, const std::vector<ScrapedMetric>& metrics);
/// The same as a table for each of gauges, counters and histograms.
std::string server_metrics_csv(const std::vector<ScrapedMetric>& metrics);
/// server_metrics_export.jsonl: a line for each scrape, with all its values.
void write_scrape_lines(const RunData& run, const std::function<void(std::string_view)>& write);

}  // namespace replay
