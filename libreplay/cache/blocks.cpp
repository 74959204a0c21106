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

}  // namespace

BlockTrace chain_blocks(const Trace& trace, size_t row_count) {
  struct History {
    uint32_t tokens = 0;
    uint32_t last_row = 0;
  };
  BlockTrace result{.block_size = trace.block_size};
  result.rows.reserve(row_count);
  boost::unordered_flat_map<uint64_t, Block> numbers;  // By the hash of a chain.
  std::vector<History> histories;
  std::vector<const Row*> first_turns(trace.sessions.size());
  std::vector<uint64_t> grown;
  for (const Row& request : std::span(trace.rows).first(row_count)) {
    std::span<const uint64_t> ids = trace.ids_of(request);
    if (request.turn == 0) first_turns[request.session] = &request;
    if (trace.appends(request) && (request.turn > 0 || request.next_turn != Row::none)) {
      ids = grown = ids_with_history(trace, *first_turns[request.session], request);
    }
    BlockTrace::Prompt row{.first = result.uses.size(), .count = static_cast<uint32_t>(ids.size())};
    uint64_t chain = 0;
    uint32_t left = request.prompt_length();
    for (const uint64_t id : ids) {
      chain = hash_numbers({chain, id});
      const auto [entry, is_new] = numbers.try_emplace(chain, result.block_count);
      if (is_new) histories.resize(++result.block_count);
      History& history = histories[entry->second];
      const uint32_t size = std::min(left, trace.block_size);
      // A block sent only in part has never had a child, so the hit ends there by itself.
      row.ideal += std::min(history.tokens, size);
      if (!is_new) row.source = history.last_row;
      history = {std::max(history.tokens, size), static_cast<uint32_t>(result.rows.size())};
      result.uses.push_back(entry->second);
      left -= size;
    }
    result.rows.push_back(row);
  }
  return result;
}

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
