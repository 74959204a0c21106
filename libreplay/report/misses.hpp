#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_writer.hpp"
#include "trace/misses.hpp"

namespace replay {

/// For each reason, a line with what it costs and a line with what to do about it.
std::vector<std::string> describe_misses(const Misses& misses);
/// A list, or null if the misses are unknown.
void write_misses(JsonWriter& json, const std::optional<Misses>& misses);

}  // namespace replay
