#include "cache/blocks.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/hash.hpp"
#include "trace/prefix_index.hpp"
#include "trace/tenant.hpp"

namespace replay {

namespace {

/// The ids of a turn that is sent after its history: the first turn's whole blocks, and then
/// blocks that are the conversation's alone.
std::vector<uint64_t> ids_with_history(const Trace& trace, const Row& first, const Row& turn,
                                       uint32_t prefix_set) {
  const auto shared = trace.ids_of(first);
  std::vector<uint64_t> ids(shared.begin(), shared.end());
  ids.resize(std::min<size_t>(ids.size(), first.input_length / trace.block_size));
  while (ids.size() * trace.block_size < turn.prompt_length())
    ids.push_back(hash_numbers({turn.session, ids.size(), prefix_set, 1}));
  return ids;
}

std::vector<uint64_t> keys_in_tree(const Trace& trace, const Row& row, uint32_t prefix_set,
                                   Sharing sharing) {
  const auto nodes = trace.blocks_of(row);
  std::vector<uint64_t> keys(nodes.begin(), nodes.end());
  const auto set_apart = [&](uint32_t block, uint64_t by) {
    if (block < keys.size()) keys[block] = hash_numbers({keys[block], by});
  };
  set_apart(0, trace.salt_of(row));
  const std::vector<Message> messages = trace.messages_of(row);
  const size_t marked = marked_message(messages, sharing.shares_system_prompt);
  for (size_t i = 0; i < messages.size(); ++i) {
    const Message& message = messages[i];
    if (sharing.heeds_messages)
      set_apart(message.first_block, static_cast<uint64_t>(message.speaker));
    if (i == marked && prefix_set > 0) set_apart(message.first_block, uint64_t{prefix_set} << 2U);
  }
  return keys;
}

}  // namespace

struct BlockSequence::State {
  struct Seen {
    uint32_t tokens = 0;
    uint32_t last_prompt = 0;
  };

  const Trace& trace;
  Sharing sharing;
  std::vector<const Row*> first_turns;  // By session.
  BlockTrace sent{.block_size = trace.block_size};
  PrefixIndex index{sent.tree};
  std::vector<Seen> seen;  // By block.

  /// Equal keys after equal keys stand for the same block.
  [[nodiscard]] std::vector<uint64_t> keys_of(const Row& row, uint32_t prefix_set) const {
    std::vector<uint64_t> keys(trace.ids_of(row).begin(), trace.ids_of(row).end());
    if (row.is_agent_turn()) {
      keys = keys_in_tree(trace, row, prefix_set, sharing);
    } else if (trace.appends(row) && (row.turn > 0 || row.next_turn != Row::none)) {
      keys = ids_with_history(trace, *first_turns[row.session], row, prefix_set);
    }
    while (sharing.counts_tails && keys.size() * trace.block_size < row.prompt_length())
      keys.push_back(hash_numbers({row.index, keys.size(), 0}));
    if (!row.is_agent_turn() && !trace.laps_share_ids && !keys.empty())
      keys.front() = hash_numbers({keys.front(), prefix_set});
    if (const uint64_t scope = tenant_of(trace, row).cache_scope; scope != 0 && !keys.empty())
      keys.front() = hash_numbers({keys.front(), scope});
    return keys;
  }
};

BlockSequence::BlockSequence(const Trace& trace, Sharing sharing)
    : state_(new State{trace, sharing, std::vector<const Row*>(trace.sessions.size())}) {
  for (const Row& row : trace.rows) {
    if (row.turn == 0) state_->first_turns[row.session] = &row;
  }
}

BlockSequence::~BlockSequence() = default;

const BlockTrace::Prompt& BlockSequence::add(const Row& row, uint32_t prefix_set) {
  BlockTrace& sent = state_->sent;
  BlockTrace::Prompt prompt{.tokens = row.prompt_length()};
  uint32_t left = prompt.tokens;
  for (const uint64_t key : state_->keys_of(row, prefix_set)) {
    prompt.blocks = state_->index.extend(prompt.blocks, key);
    const bool is_new = prompt.blocks.last == state_->seen.size();
    State::Seen& seen = is_new ? state_->seen.emplace_back() : state_->seen[prompt.blocks.last];
    const uint32_t size = std::min(left, sent.block_size);
    // A block sent only in part has never had a child, so the hit ends there by itself.
    prompt.ideal += std::min(seen.tokens, size);
    if (!is_new) prompt.source = seen.last_prompt;
    seen = {std::max(seen.tokens, size), static_cast<uint32_t>(sent.rows.size())};
    left -= size;
  }
  return sent.rows.emplace_back(prompt);
}

const BlockTrace& BlockSequence::sent() const { return state_->sent; }

BlockTrace chain_blocks(const Trace& trace, size_t row_count, Sharing sharing) {
  BlockSequence sequence(trace, sharing);
  for (const Row& row : std::span(trace.rows).first(row_count)) sequence.add(row, 0);
  return sequence.sent();
}

std::vector<uint32_t> count_uses(const BlockTrace& trace) {
  std::vector<uint32_t> uses(trace.block_count());
  for (const BlockTrace::Prompt& row : trace.rows) {
    for (const Block block : trace.blocks_of(row)) ++uses[block];
  }
  return uses;
}

std::vector<bool> most_used_blocks(const BlockTrace& trace, uint64_t count) {
  const std::vector<uint32_t> uses = count_uses(trace);
  std::vector<Block> order(trace.block_count());
  std::iota(order.begin(), order.end(), 0);
  // Stable, so that a parent comes before a child that is used as often.
  std::ranges::stable_sort(order, std::greater(), [&](Block block) { return uses[block]; });
  order.resize(std::min<uint64_t>(count, order.size()));
  std::vector<bool> marked(trace.block_count());
  for (const Block block : order) marked[block] = true;
  return marked;
}

}  // namespace replay
