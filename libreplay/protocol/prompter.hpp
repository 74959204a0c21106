#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "protocol/body.hpp"
#include "protocol/live_replies.hpp"
#include "protocol/reply.hpp"
#include "protocol/tree_body.hpp"

namespace replay {

/// A row as one play of its conversation sends it.
struct Turn {
  const Row& row;
  uint32_t play = 0;
  uint32_t prefix_set = 0;  // Rows of different sets share no text.
  bool is_last = true;      // Of its play.
};

/// What becomes of the text that rows bring themselves.
enum class OwnText : uint8_t {
  sent,
  replaced,  // By generated text of its length, so that a warm-up leaves none of it in the cache.
};

/// Makes the body of each request of a run, and keeps the history of the open conversations. Any
/// thread may use it, as long as the turns of one play come one after another.
class Prompter {
 public:
  Prompter(const Trace& trace, BodyOptions options, uint64_t seed, const Corpus* corpus = nullptr,
           OwnText own_text = OwnText::sent);

  [[nodiscard]] std::string body_of(const Turn& turn);
  /// For a row of an agent tree. `session_id` is its stream's.
  [[nodiscard]] TreeBody tree_body_of(const Turn& turn, uint32_t output_limit,
                                      std::string_view session_id) const;
  /// What the body of a row with an output limit asks of its reply's length.
  [[nodiscard]] LengthRule output_rule(const Row& row) const;
  /// Gives the plays of agent trees markers that do not follow from the seed alone.
  void salt_markers(uint64_t salt) { marker_salt_ = salt; }
  /// Whether the next turn is sent with this one's reply.
  [[nodiscard]] bool needs_reply(const Turn& turn) const {
    return !turn.is_last && (trace_.appends(turn.row) ||
                             (live_replies_ && trace_.turn_with_reply_to(turn.row) != nullptr));
  }
  /// For rows that have the reply before them. See LiveReplies.
  void use_live_replies(uint32_t turn_tokens);
  /// Adds a turn that has ended to its conversation's history, also if it failed.
  void end_turn(const Turn& turn, const Reply& reply);

 private:
  [[nodiscard]] PromptSpec prompt_of(const Turn& turn) const;
  /// The row's own content, or `altered` if this turn needs a changed copy of it.
  [[nodiscard]] const Content& content_of(const Turn& turn, Content& altered) const;
  std::string& history_of(uint32_t play);
  [[nodiscard]] const BodyMaker& bodies_of(const Row& row) const;

  const Trace& trace_;
  BodyOptions options_;
  BodyMaker bodies_;
  std::map<uint32_t, BodyMaker> bodies_of_kinds_;  // Those with fields of their own.
  uint64_t seed_;
  const Corpus* corpus_;
  OwnText own_text_;
  std::optional<BlockTexts> block_texts_;
  std::optional<LiveReplies> live_replies_;
  uint64_t marker_salt_ = 0;
  std::mutex mutex_;                           // Guards the map, but not its strings.
  std::map<uint32_t, std::string> histories_;  // By play: messages, each followed by a comma.
};

}  // namespace replay
