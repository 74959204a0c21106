#pragma once

#include <string>
#include <vector>

#include "ingest/agents/recording.hpp"
#include "trace/prefix_index.hpp"

namespace replay {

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
