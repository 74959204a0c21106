#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"
#include "trace/prefix_tree.hpp"

namespace replay {

/// A field that is added to a request's body. It replaces ours of the same name.
struct ExtraField {
  std::string name;
  std::string json;

  bool operator==(const ExtraField&) const = default;
};

/// A later field replaces an earlier one of its name.
void set_field(std::vector<ExtraField>& fields, ExtraField field);
/// The JSON of the field of this name, or "".
std::string_view field_named(const std::vector<ExtraField>& fields, std::string_view name);

/// What a row gives beyond lengths and ids.
struct Content {
  enum class Mode : uint8_t { generated, text, messages, payload };

  Mode mode = Mode::generated;
  std::string json;                // The text as a string, or the messages without their brackets.
  std::vector<ExtraField> fields;  // Its tools and extra fields, or its whole payload.

  bool operator==(const Content&) const = default;
};

/// The rows with one session_id, or those of one agent tree.
struct Session {
  std::string name;
  std::optional<bool> appends;  // Whether a turn is sent after the earlier ones and their replies.
  uint32_t copy = 0;            // Which of --copies it is, counted on from lap to lap.
};

enum class StreamKind : uint8_t {
  root,
  side,  // Another agent whose requests were recorded among the root's.
  subagent,
};

/// The kinds of an agent tree's rows: the root's, and those of all the streams that it spawns.
inline constexpr auto agent_kinds = std::to_array<std::string_view>({"root", "subagent"});
constexpr uint32_t kind_number(StreamKind kind) { return kind == StreamKind::root ? 0 : 1; }

/// Rows of a session that are sent one after another. An ordinary conversation is one root stream.
/// An agent tree is a conversation whose root spawns further streams.
struct Stream {
  StreamKind kind = StreamKind::root;
  std::string suffix;   // The stream's name is its session's and this.
  uint32_t number = 0;  // Within its session, where the root is 0.

  // Of an agent tree's streams. The counts are as recorded, before any shaping.
  uint32_t turns = 0;
  uint32_t tree_turns = 0;  // Of all the tree's streams.
  uint32_t scope = 0;       // Barriers hold only between streams with the same scope.
  uint32_t id_space = 0;    // Into Trace::id_spaces.

  // Of the streams that the root spawns.
  uint32_t anchor = 0;           // The root's turn that spawns the stream.
  bool overlaps_anchor = false;  // Its first delay counts from that turn's start, not its end.
  std::optional<uint32_t> join;  // The root's turn that waits for the stream to end.
};

enum class Speaker : uint8_t { system, user, assistant };

/// A message of an agent's prompt. It reaches to the next message, or to the prompt's end.
struct Message {
  Speaker speaker = Speaker::user;
  uint32_t first_block = 0;
  std::optional<uint32_t> before;  // Into Trace::messages. Turns share their earlier messages.
};

/// The index of the message that begins with a play's cache-busting marker. It is past the end if
/// the prompt has only a shared system message.
inline size_t marked_message(const std::vector<Message>& messages, bool shares_system_prompt) {
  return shares_system_prompt && messages.front().speaker == Speaker::system ? 1 : 0;
}

/// The hash ids of one agent tree, or of all trees whose ids are global. Each prompt repeats most
/// of the one before it, so they are kept as a tree: as lists they would take gigabytes.
struct IdSpace {
  uint64_t salt = 0;  // Gives its blocks a text of their own.
  PrefixTree blocks;
};

/// What is known of an agent's request beyond its Row: its messages, and how it was recorded.
struct AgentTurn {
  uint32_t turn = 0;        // Within its stream.
  PrefixTree::Path blocks;  // The prompt's whole blocks. The rest is shared with no other turn.
  uint32_t last_message = 0;
  uint32_t message_count = 0;

  uint32_t outer_index = 0;             // Its place in the tree's list of requests.
  std::optional<uint32_t> inner_index;  // Its place in a sub-agent's list.
  uint32_t ids = 0;                     // All its recorded hash ids.
  uint32_t seen_ids = 0;                // The leading ones that an earlier request of the tree had.
  Nanos start{};
  Nanos end{};
};

/// One row of a trace.
struct Row {
  static constexpr uint32_t none = std::numeric_limits<uint32_t>::max();

  /// Since the trace's first row. For a turn with no timestamp it is only a lower bound: the time
  /// at which an instant server would get it.
  Nanos time{};
  Nanos delay{};          // After the turn before it, if it has no timestamp.
  uint64_t first_id = 0;  // Where its ids start in Trace::ids.
  uint32_t id_count = 0;
  uint32_t input_length = 0;   // A guess for a row that brings its own text.
  uint32_t output_length = 0;  // 0: no limit.
  uint32_t kind = 0;           // Into Trace::kinds.
  uint32_t line = 0;           // From 1.
  uint32_t index = 0;          // Its place among the file's rows, from 0.
  uint32_t content = 0;        // Into Trace::contents.

  uint32_t session = 0;       // Into Trace::sessions.
  uint32_t stream = 0;        // Into Trace::streams.
  uint32_t conversation = 0;  // Numbered as they begin. A row with no session is one.
  uint32_t turn = 0;
  uint32_t next_turn = none;    // In its stream. Into Trace::rows.
  uint32_t history_length = 0;  // The earlier turns and replies that are sent before it.
  uint32_t earlier_words = 0;   // The tokens of that history that we generate, and so know exactly.
  uint32_t agent_turn = none;   // Into Trace::agent_turns.
  bool timed = true;
  /// Its prompt is that of the turn before it, then that turn's reply, and then what is new.
  bool has_last_reply = false;

  [[nodiscard]] std::optional<uint32_t> output_limit() const {
    return output_length > 0 ? std::optional(output_length) : std::nullopt;
  }
  [[nodiscard]] uint32_t prompt_length() const { return history_length + input_length; }
  [[nodiscard]] bool is_agent_turn() const { return agent_turn != none; }
};

/// One thing that a row waits for: `to` is sent no sooner than `delay` after `from` has ended or
/// started. A row with several edges waits for all of them. Both rows are of one conversation.
struct Edge {
  enum class After : uint8_t { end, start };
  enum class Kind : uint8_t { turn, spawn, join, barrier };

  uint32_t from = 0;  // Into Trace::rows, as is `to`.
  uint32_t to = 0;
  Nanos delay{};  // It does not apply where `to` is sent at its own timestamp.
  After after = After::end;
  Kind kind = Kind::turn;

  /// Each row but a conversation's first has one such edge. Its others can only hold it back.
  [[nodiscard]] bool leads_on() const { return kind == Kind::turn || kind == Kind::spawn; }
};

struct Trace {
  std::vector<Row> rows;    // By time; rows with equal times keep the file's order.
  std::vector<Edge> edges;  // Sorted by `from`.
  std::vector<uint64_t> ids;
  std::vector<std::string> kinds{""};        // "" stands for rows with no kind.
  std::vector<Content> contents{Content()};  // The first is that of a plain row.
  std::vector<Session> sessions{Session()};  // The first stands for rows with no session.
  std::vector<Stream> streams{Stream()};     // The first is that of every ordinary conversation.
  std::vector<AgentTurn> agent_turns;
  std::vector<Message> messages;
  std::vector<IdSpace> id_spaces;
  // Body fields. A row's own come before those of its kind, and those before the run's.
  std::vector<ExtraField> run_fields;                       // Its model and --extra.
  std::map<uint32_t, std::vector<ExtraField>> kind_fields;  // From --for, by `Row::kind`.
  uint32_t block_size = 0;
  double origin_ms = 0;        // The file's own timestamp for time 0.
  bool has_timestamps = true;  // On every conversation's first turn.
  /// In each lap of a loop the ids stand for the same text, and only the rest of a prompt is new.
  bool laps_share_ids = false;
  /// A row's own text gets a marker in front, which is new for each run and each copy.
  bool marks_own_text = false;
  uint32_t indexes_a_copy = UINT32_MAX;  // A row's index counts on from copy to copy.

  /// Whether the sessions are agent trees. Ask it only of options that depend on the kind of trace:
  /// code that handles a row asks the row.
  [[nodiscard]] bool has_trees() const { return !agent_turns.empty(); }

  [[nodiscard]] const Stream& stream_of(const Row& row) const { return streams[row.stream]; }
  [[nodiscard]] std::span<const uint64_t> ids_of(const Row& row) const;
  /// Returns the row's ids in `old_ids`. Its new ones are those that are added to `ids` next.
  std::span<const uint64_t> take_ids(Row& row, std::span<const uint64_t> old_ids) const;
  [[nodiscard]] Nanos span() const { return rows.empty() ? 0ns : rows.back().time; }
  /// The last time that does not depend on how long replies take.
  [[nodiscard]] Nanos last_timestamp() const;
  /// The next turn, if it stands alone and yet has the reply to `row` in its prompt.
  [[nodiscard]] const Row* turn_with_reply_to(const Row& row) const {
    if (row.next_turn == Row::none || appends(row)) return nullptr;
    const Row& next = rows[row.next_turn];
    const bool has_room =
        row.input_length + row.output_length < next.input_length;  // Scaling may take it.
    return next.has_last_reply && has_room ? &next : nullptr;
  }
  /// Whether the row brings its own text, whose length and sharing we can only guess.
  [[nodiscard]] bool is_literal(const Row& row) const {
    return contents[row.content].mode != Content::Mode::generated;
  }
  [[nodiscard]] bool has_own_text() const;
  /// The JSON that the row is sent with under this name, or "".
  [[nodiscard]] std::string_view field_of(const Row& row, std::string_view name) const;
  /// The numbers of the kinds that some row has, in order.
  [[nodiscard]] std::vector<uint32_t> kinds_in_use() const;
  /// The number of the kind that results call `label`.
  [[nodiscard]] std::optional<uint32_t> find_kind(std::string_view label) const;
  /// The same for a kind that `flag` names. Throws an Error that lists the kinds.
  [[nodiscard]] uint32_t kind_named(std::string_view label, std::string_view flag) const;
  [[nodiscard]] bool appends(const Row& row) const { return sessions[row.session].appends == true; }

  // For a row that is an agent's turn.

  [[nodiscard]] const AgentTurn& turn_of(const Row& row) const {
    return agent_turns[row.agent_turn];
  }
  /// Equal blocks of two rows have equal text if the rows have the same salt.
  [[nodiscard]] uint64_t salt_of(const Row& row) const {
    return id_spaces[stream_of(row).id_space].salt + sessions[row.session].copy;
  }
  [[nodiscard]] std::vector<PrefixTree::Node> blocks_of(const Row& row) const;
  [[nodiscard]] std::vector<Message> messages_of(const Row& row) const;
};

/// How a kind is named in results.
inline std::string kind_label(const std::string& kind) { return kind.empty() ? "(none)" : kind; }

}  // namespace replay
