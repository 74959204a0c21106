#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "trace/prefix_index.hpp"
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

/// The requests of one conversation, by start.
struct Chain {
  std::vector<const RecordedRequest*> requests;
  std::string label;  // Such as "aux:000". The main chain has none.
  uint32_t system_blocks = 0;
};

/// A capture mixes the requests of several agents in one list. This tells them apart by their ids
/// and times, as AgentX does. The main chain comes first. Throws an Error past the limit on chains.
std::vector<Chain> split_into_chains(const RecordedAgent& agent, const PrefixIndex& ids,
                                     uint32_t block_size);

/// The whole list as the main chain.
Chain single_chain(const RecordedAgent& agent, uint32_t block_size);

}  // namespace replay
