#include "trace/join.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/limits.hpp"
#include "base/system.hpp"
#include "trace/conversations.hpp"

namespace replay {
namespace {

/// The largest that keeps every shared prefix as it is, unless that is tiny. The blocks of agent
/// trees cannot be cut, since their messages begin at them.
uint32_t common_block_size(const Trace& first, const Trace& second) {
  constexpr uint32_t least_size = 16;
  if (first.has_trees() && second.has_trees() && first.block_size != second.block_size) {
    fail("its agent trees have blocks of {} tokens, and the others of {}; run them apart",
         second.block_size, first.block_size);
  }
  if (first.has_trees()) return first.block_size;
  if (second.has_trees() || first.ids.empty()) return second.block_size;
  if (second.ids.empty()) return first.block_size;
  return std::max(std::gcd(first.block_size, second.block_size),
                  std::min({first.block_size, second.block_size, least_size}));
}

/// A new block is known by the old ones up to its last token, so a shared prefix is rounded down to
/// whole new blocks.
void change_block_size(Trace& trace, uint32_t size) {
  const uint32_t old_size = std::exchange(trace.block_size, size);
  if (old_size == size) return;
  if (trace.ids.size() * sizeof(uint64_t) * old_size / size > memory_limit() / 4)
    fail("blocks of {} tokens, which fit both traces, are more than memory holds; use fewer rows",
         size);
  const std::vector<uint64_t> old_ids = std::exchange(trace.ids, {});
  for (Row& row : trace.rows) {
    const auto ids = trace.take_ids(row, old_ids);
    uint64_t chain = 0;
    size_t chained = 0;
    for (row.id_count = 0; row.id_count * size < row.input_length; ++row.id_count) {
      const uint32_t last = std::min((row.id_count + 1) * size, row.input_length) - 1;
      if (last / old_size >= ids.size()) break;
      while (chained <= last / old_size) chain = hash_numbers({chain, ids[chained++]});
      trace.ids.push_back(hash_numbers({chain, row.id_count}));
    }
  }
}

/// Moves `items` from `first` on to the end of `all`. Returns what that adds to their numbers.
template <typename T>
uint32_t move_to_end(std::vector<T>& items, size_t first, std::vector<T>& all) {
  const auto offset = static_cast<uint32_t>(all.size() - first);
  std::ranges::move(std::span(items).subspan(first), std::back_inserter(all));
  return offset;
}

/// Moves what the rows of agent trees point to.
void join_trees(Trace& mix, Trace& part, uint64_t salt) {
  for (IdSpace& space : part.id_spaces) space.salt = hash_numbers({salt, space.salt});
  const uint32_t spaces = move_to_end(part.id_spaces, 0, mix.id_spaces);
  for (Stream& stream : part.streams) stream.id_space += spaces;
  const uint32_t streams = move_to_end(part.streams, 0, mix.streams);

  const auto messages = static_cast<uint32_t>(mix.messages.size());
  for (Message& message : part.messages) {
    if (message.before) *message.before += messages;
  }
  move_to_end(part.messages, 0, mix.messages);
  for (AgentTurn& turn : part.agent_turns) turn.last_message += messages;
  const uint32_t turns = move_to_end(part.agent_turns, 0, mix.agent_turns);
  for (Row& row : part.rows) {
    row.stream += streams;
    row.agent_turn += turns;
  }
}

}  // namespace

void join_traces(Trace& mix, Trace part, const std::string& kind) {
  const uint32_t first_index =
      mix.rows.empty() ? 0 : std::ranges::max(mix.rows, {}, &Row::index).index + 1;
  if (first_index + part.rows.size() > limits::rows)
    fail("the mix has more than 50 M rows; use fewer");
  const uint32_t block_size = common_block_size(mix, part);
  change_block_size(mix, block_size);
  change_block_size(part, block_size);
  const uint64_t salt = hash_text(kind);
  for (uint64_t& id : part.ids) id = hash_numbers({salt, id});
  if (part.has_trees()) join_trees(mix, part, salt);
  for (Session& session : part.sessions) session.name = kind + '/' + session.name;

  const uint32_t sessions = move_to_end(part.sessions, 1, mix.sessions);
  const uint32_t contents = move_to_end(part.contents, 1, mix.contents);
  if (!mix.find_kind(kind)) mix.kinds.push_back(kind);
  const uint32_t number = mix.find_kind(kind).value_or(0);
  for (Row& row : part.rows) {
    row.kind = number;
    row.index += first_index;
    row.first_id += mix.ids.size();
    if (row.session != 0) row.session += sessions;
    if (row.content != 0) row.content += contents;
  }
  move_to_end(part.ids, 0, mix.ids);
  move_to_end(part.rows, 0, mix.rows);
  mix.has_timestamps &= part.has_timestamps;
  reorder_and_link(mix);
}

}  // namespace replay
