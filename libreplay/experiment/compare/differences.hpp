#pragma once

#include <string>
#include <vector>

#include "record/load_differences.hpp"
#include "results/result.hpp"

namespace replay {

/// Those that can bear on both runs.
std::vector<Difference> differences_in_load(const RunInfo& a, const RunInfo& b);

/// What, other than the server, could explain a change from one run to the other.
std::vector<std::string> differences_between(const Result& a, const Result& b);

}  // namespace replay
