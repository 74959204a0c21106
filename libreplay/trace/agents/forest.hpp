#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "trace/prefix_tree.hpp"

namespace replay {

// What the rows of a Weka trace have beyond lengths and times. One recorded task is a tree: the
// root agent's stream of turns, and the streams that it spawns. To the scheduler, a tree is one
// conversation.

enum class Speaker : uint8_t { system, user, assistant };

/// A message of a prompt. It reaches to the next one, or to the prompt's end.
struct Message {
  Speaker speaker = Speaker::user;
  uint32_t first_block = 0;
  std::optional<uint32_t> before;  // Into Forest::messages. Turns share their earlier messages.
};

enum class StreamKind : uint8_t {
  root,
  side,  // Another agent whose requests were recorded among the root's.
  subagent,
};

/// The kinds of a tree's rows: the root's, and those of all that it spawns.
inline constexpr auto agent_kinds = std::to_array<std::string_view>({"root", "subagent"});
constexpr uint32_t kind_number(StreamKind kind) { return kind == StreamKind::root ? 0 : 1; }

struct Stream {
  StreamKind kind = StreamKind::root;
  std::string suffix;   // Its name is the trace's id and this.
  uint32_t number = 0;  // Within its tree, where the root is 0.
  uint32_t turns = 0;
  uint32_t tree_turns = 0;  // Of all its tree's streams, as recorded.
  uint32_t scope = 0;       // Barriers hold between the streams of a tree that have the same.
  uint32_t id_space = 0;

  // For the streams other than the root.
  uint32_t anchor = 0;           // The root's turn that spawns it.
  bool overlaps_anchor = false;  // It counts from when that turn is sent, not from its end.
  std::optional<uint32_t> join;  // The root's turn that waits for it.
};

struct AgentTurn {
  uint32_t stream = 0;  // Into Forest::streams.
  uint32_t turn = 0;    // Within the stream.
  Nanos start{};        // As recorded, and so is the next.
  Nanos end{};
  PrefixTree::Path blocks;  // The whole ones. The rest of the prompt is this turn's alone.
  uint32_t last_message = 0;
  uint32_t message_count = 0;

  uint32_t outer_index = 0;             // Its place in the trace's list of requests.
  std::optional<uint32_t> inner_index;  // In a sub-agent's.
  // For AIPerf's theoretical hit rate: the ids, and the leading ones that the trace had before.
  uint32_t ids = 0;
  uint32_t seen_ids = 0;
};

/// The hash ids of one trace, or those of all traces whose scope is "global".
struct IdSpace {
  uint64_t salt = 0;  // Gives its blocks a text of their own.
  PrefixTree blocks;
};

struct Forest {
  std::vector<IdSpace> id_spaces;
  std::vector<Stream> streams;
  std::vector<AgentTurn> turns;
  std::vector<Message> messages;

  [[nodiscard]] const Stream& stream_of(const AgentTurn& turn) const {
    return streams[turn.stream];
  }
  [[nodiscard]] const IdSpace& id_space_of(const AgentTurn& turn) const {
    return id_spaces[stream_of(turn).id_space];
  }
  [[nodiscard]] std::vector<Message> messages_of(const AgentTurn& turn) const {
    std::vector<Message> list{messages[turn.last_message]};
    while (const auto before = list.back().before) list.push_back(messages[*before]);
    std::ranges::reverse(list);
    return list;
  }
};

/// The place of the message that a play's marker opens. It is past the end if there is none.
inline size_t marked_message(const std::vector<Message>& messages, bool shares_system_prompt) {
  return shares_system_prompt && messages.front().speaker == Speaker::system ? 1 : 0;
}

}  // namespace replay
