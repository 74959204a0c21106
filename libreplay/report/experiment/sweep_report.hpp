#pragma once

#include <string>

#include "experiment/results.hpp"
#include "page/page.hpp"

namespace replay {

// For an experiment that has one setup.
std::string sweep_json(const ExperimentResults& results);
Page sweep_page(const ExperimentResults& results);

// What the page of several setups says in the same way.

/// The fields `max_load`, `limited_by` and, for a simulation, `band`. Loads are multiplied by
/// `base`.
void write_capacity(JsonWriter& json, const Sweep& sweep, double base = 1);
/// "passed", "too short to tell", ...
Cell finding_cell(const SweepPoint& point);
/// The share of its requests that failed.
Cell error_cell(const SweepPoint& point);
/// Its errors, its length, its steady window, and the means of its runs.
void write_point_figures(JsonWriter& json, const SweepPoint& point);
/// The value of an objective's own percentile, as the mean over a point's runs.
Cell objective_cell(const SweepPoint& point, const Slo& slo);
/// "TTFT" or, for a run that does not stream, "Latency".
std::string wait_name(const RunInfo& info);
inline constexpr std::string_view unfinished_warning =
    "the experiment was interrupted, or is still going; to go on, repeat its command with this "
    "--out";

}  // namespace replay
