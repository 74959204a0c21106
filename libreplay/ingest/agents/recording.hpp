#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "trace/prefix_tree.hpp"

namespace replay {

// One Weka trace as its file has it, before it is split into streams.

struct RecordedRequest {
  Nanos start{};
  Nanos end{};
  std::optional<Nanos> think_time;
  uint32_t model = 0;  // Equal numbers stand for equal names.
  uint32_t input_length = 0;
  uint32_t output_length = 0;
  PrefixTree::Path ids;
  uint32_t index = 0;  // In the list that holds it.
};

/// The trace's own list of requests, or a sub-agent's.
struct RecordedAgent {
  std::string id;
  uint32_t system_tokens = 0;             // Its tools and its system prompt.
  std::vector<RecordedRequest> requests;  // By start.

  // For a sub-agent.
  uint32_t index = 0;  // In the trace's list.
  Nanos start{};
  std::optional<Nanos> duration;
};

struct Recording {
  RecordedAgent root;  // Its id is the trace's.
  std::vector<RecordedAgent> subagents;
  uint32_t block_size = 0;
  uint32_t line = 0;
  bool has_global_ids = false;
};

/// Recorded times are floats, so "ended before" allows this much.
inline constexpr Nanos time_slack = 1us;

}  // namespace replay
