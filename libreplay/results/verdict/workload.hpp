#pragma once

#include <optional>
#include <string>
#include <vector>

#include "results/verdict/verdict.hpp"

// Did the server do the trace's work? Its own counts are held to the lengths that we asked for.

namespace replay {

/// The check `workload`, if it fails.
std::optional<Check> check_workload(const RunData& run);

/// The differences in length, whether they fail that check or not.
std::vector<std::string> warnings_of_lengths(const RunData& run);

}  // namespace replay
