#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "math/distribution.hpp"
#include "schedule/selection.hpp"

namespace replay {

struct KindShare {
  uint64_t rows = 0;
  uint64_t input_tokens = 0;
  double share_of_tokens = 0;
};

/// What a trace holds.
struct TraceFigures {
  Selection whole;
  std::optional<Distribution> input;
  std::optional<Distribution> output;  // Of the rows that have a limit.
  std::map<std::string, KindShare> kinds;
};

/// For one pass, at its timestamps unless `timing` ignores them.
TraceFigures trace_figures(const Trace& trace, Timing timing);

}  // namespace replay
