#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "math/distribution.hpp"
#include "schedule/selection.hpp"
#include "trace/trace.hpp"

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

/// What one agent tree holds.
struct TreeFigures {
  std::string id;
  uint64_t requests = 0;
  uint64_t subagents = 0;
  uint64_t streams = 0;
  uint64_t root_turns = 0;
  Nanos span{};  // From its first request's start to its last's.
  uint64_t input_tokens = 0;
  uint64_t output_tokens = 0;
  uint64_t peak_context = 0;  // The longest prompt plus output.
  // For AIPerf's theoretical hit rate.
  uint64_t ids = 0;
  uint64_t seen_ids = 0;
};

/// In the order of the dataset. None unless it is a Weka trace.
std::vector<TreeFigures> tree_figures(const Trace& trace);

}  // namespace replay
