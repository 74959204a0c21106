#pragma once

#include <string>
#include <vector>

#include "results/result.hpp"

namespace replay {

/// What, other than the server, could explain a change from one run to the other.
std::vector<std::string> differences_between(const Result& a, const Result& b);

}  // namespace replay
