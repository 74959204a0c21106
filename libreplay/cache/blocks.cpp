#include "cache/blocks.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/hash.hpp"

namespace replay {

namespace {

/// The ids of a turn that is sent after its history: the first turn's whole blocks, and then
/// blocks that are the conversation's alone.
std::vector<uint64_t> ids_with_history(const Trace& trace, const Row& first, const Row& turn) {
  const auto shared = trace.ids_of(first);
  std::vector<uint64_t> ids(shared.begin(), shared.end());
  ids.resize(std::min<size_t>(ids.size(), first.input_length / trace.block_size));
  while (ids.size() * trace.block_size < turn.prompt_length())
    ids.push_back(hash_numbers({turn.session, ids.size()}));
  return ids;
}

/// A row's ids, and then ids of its own for the rest of its prompt.
std::vector<uint64_t> ids_with_tail(const Trace& trace, const Row& row) {
  std::vector<uint64_t> ids(trace.ids_of(row).begin(), trace.ids_of(row).end());
  while (ids.size() * trace.block_size < row.prompt_length())
    ids.push_back(hash_numbers({row.index, ids.size(), 0}));
  return ids;
}

/// Numbers blocks as they come, and works out each prompt's ideal hit.
class BlockNumbering {
 public:
  explicit BlockNumbering(uint32_t block_size) : result_{.block_size = block_size} {}

  /// Equal keys stand for the same block.
  const BlockTrace::Prompt& add(std::span<const uint64_t> keys, uint32_t tokens) {
    BlockTrace::Prompt prompt{.first = result_.uses.size(),
                              .count = static_cast<uint32_t>(keys.size()),
                              .tokens = tokens};
    uint32_t left = tokens;
    for (const uint64_t key : keys) {
      const auto [entry, is_new] = numbers_.try_emplace(key, result_.block_count);
      if (is_new) seen_.resize(++result_.block_count);
      Seen& seen = seen_[entry->second];
      const uint32_t size = std::min(left, result_.block_size);
      // A block sent only in part has never had a child, so the hit ends there by itself.
      prompt.ideal += std::min(seen.tokens, size);
      if (!is_new) prompt.source = seen.last_prompt;
      seen = {std::max(seen.tokens, size), static_cast<uint32_t>(result_.rows.size())};
      result_.uses.push_back(entry->second);
      left -= size;
    }
    return result_.rows.emplace_back(prompt);
  }
  BlockTrace& result() { return result_; }

 private:
  struct Seen {
    uint32_t tokens = 0;
    uint32_t last_prompt = 0;
  };

  BlockTrace result_;
  boost::unordered_flat_map<uint64_t, Block> numbers_;
  std::vector<Seen> seen_;
};

}  // namespace

BlockTrace chain_blocks(const Trace& trace, size_t row_count, Tails tails) {
  BlockNumbering numbering(trace.block_size);
  numbering.result().rows.reserve(row_count);
  std::vector<const Row*> first_turns(trace.sessions.size());
  std::vector<uint64_t> keys;
  for (const Row& row : std::span(trace.rows).first(row_count)) {
    if (row.turn == 0) first_turns[row.session] = &row;
    if (trace.appends(row) && (row.turn > 0 || row.next_turn != Row::none)) {
      keys = ids_with_history(trace, *first_turns[row.session], row);
    } else if (tails == Tails::counted) {
      keys = ids_with_tail(trace, row);
    } else {
      keys.assign(trace.ids_of(row).begin(), trace.ids_of(row).end());
    }
    uint64_t chain = 0;
    for (uint64_t& key : keys) key = chain = hash_numbers({chain, key});
    numbering.add(keys, row.prompt_length());
  }
  return std::move(numbering.result());
}

struct BlockSequence::State {
  const BlockTrace& prompts;
  BlockNumbering numbering{prompts.block_size};
  std::vector<uint64_t> keys;
};

BlockSequence::BlockSequence(const BlockTrace& prompts) : state_(new State{prompts}) {}

BlockSequence::~BlockSequence() = default;

const BlockTrace::Prompt& BlockSequence::add(uint32_t row, uint32_t prefix_set) {
  const BlockTrace::Prompt& prompt = state_->prompts.rows[row];
  state_->keys.clear();
  for (const Block block : state_->prompts.blocks_of(prompt))
    state_->keys.push_back((uint64_t{prefix_set} << 32U) | block);
  return state_->numbering.add(state_->keys, prompt.tokens);
}

const BlockTrace& BlockSequence::sent() const { return state_->numbering.result(); }

std::vector<bool> most_used_blocks(const BlockTrace& trace, uint64_t count) {
  std::vector<uint32_t> uses(trace.block_count);
  for (const Block block : trace.uses) ++uses[block];
  std::vector<Block> order(trace.block_count);
  std::iota(order.begin(), order.end(), 0);
  // Stable, so that a parent comes before a child that is used as often.
  std::ranges::stable_sort(order, std::greater(), [&](Block block) { return uses[block]; });
  order.resize(std::min<uint64_t>(count, order.size()));
  std::vector<bool> marked(trace.block_count);
  for (const Block block : order) marked[block] = true;
  return marked;
}

}  // namespace replay
