#pragma once

#include <string>

#include "base/json_writer.hpp"
#include "page/page.hpp"
#include "results/repeats.hpp"

namespace replay {

/// "41.2 ± 0.8", "41.2" for a single run, or "n/a".
std::string format_repeated(const RepeatedFigures& figures, std::string_view key);
std::string format_estimate(const Estimate& estimate);

/// The fields `across_runs` and `steady_across_runs`, with the mean and interval of each main
/// figure.
void write_across_runs(JsonWriter& json, std::span<const Summary> runs);

// For the repeats of one run. Only those whose measurement is sound are counted.

std::string repeats_json(const Results& results);
Page repeats_page(const Results& results, bool interrupted);

}  // namespace replay
