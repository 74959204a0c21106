#pragma once

#include <span>

#include "ingest/agents/chains.hpp"
#include "trace/trace.hpp"

namespace replay {

/// Divides each prompt of a chain into messages as AgentX does: a turn keeps those of the turn
/// before as far as their ids agree, and adds a reply of the recorded length and a user message.
/// `turns` has one for each request, with its `blocks`.
void lay_out_messages(const Chain& chain, const PrefixTree& blocks, uint32_t block_size,
                      std::span<AgentTurn> turns, std::vector<Message>& messages);

}  // namespace replay
