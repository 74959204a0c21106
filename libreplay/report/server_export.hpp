#pragma once

#include <functional>
#include <string>

#include "base/json_writer.hpp"
#include "results/run_data.hpp"
#include "results/server/series.hpp"
#include "results/server/server.hpp"

namespace replay {

// The values of the summary's `cache.server` and `server`.
void write_server_hits(JsonWriter& json, const ServerHits& hits);
void write_server_figures(JsonWriter& json, const RunData& run, const ServerFigures& figures);

/// server_metrics_export.json: statistics for every scraped series, in AIPerf's shape.
std::string server_metrics_json(const RunData& run, const std::vector<ScrapedMetric>& metrics);
/// The same as a table for each of gauges, counters and histograms.
std::string server_metrics_csv(const std::vector<ScrapedMetric>& metrics);
/// server_metrics_export.jsonl: a line for each scrape, with all its values.
void write_scrape_lines(const RunData& run, const std::function<void(std::string_view)>& write);

}  // namespace replay
