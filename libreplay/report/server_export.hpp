#pragma once

#include <string>

#include "results/run_data.hpp"

namespace replay {

/// server_metrics_export.json: statistics for every scraped series, in AIPerf's shape.
std::string server_metrics_json(const RunData& run);

}  // namespace replay
