#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/json_writer.hpp"
#include "results/result.hpp"
#include "results/summary.hpp"

// The results in AIPerf's files, with its names and units, and our own keys beside them.

namespace replay {

// These write fields into an open object.
void write_percentiles(JsonWriter& json, const Distribution& values, std::span<const int> ranks);
void write_start_and_end(JsonWriter& json, Span window);
void write_distribution(JsonWriter& json, const Distribution& values);
void write_figures(JsonWriter& json, const Figures& figures);
void write_hit_rates(JsonWriter& json, const HitRates& rates);
void write_summary(JsonWriter& json, const RunData& run, const Summary& summary);
void write_figures_by_kind(JsonWriter& json, const Summary& summary);

/// The fields `steady` and `steady_reason`.
void write_steady(JsonWriter& json, const RunInfo& info, const Summary& summary);
void write_offered(JsonWriter& json, const OfferedLoad& offered);

std::string summary_json(const RunData& run, const Summary& summary);
/// The field `interference`.
void write_interference(JsonWriter& json, const std::vector<Interference>& pairs);
/// Gives `write` the file a piece at a time.
void write_slices_json(const RunData& run, const std::function<void(std::string_view)>& write);

}  // namespace replay
