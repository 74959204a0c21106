#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include <boost/unordered/unordered_flat_map.hpp>

#include "prompt/prompt.hpp"
#include "protocol/reply.hpp"

namespace replay {

/// Puts a server's real replies into the prompts of later rows, in place of as many generated
/// words. Engines cache what they generate, so only then can a turn hit the reply before it.
///
/// A reply belongs to the first block that its own prompt did not fill. Every prompt with that
/// block gets it, so prompts that share ids go on sharing text. Any thread may use this.
class LiveReplies {
 public:
  /// `turn_tokens`: what a chat template adds for a reply and the message after it.
  LiveReplies(bool takes_messages, uint32_t turn_tokens)
      : takes_messages_(takes_messages), turn_tokens_(takes_messages ? turn_tokens : 0) {}

  /// `reply` answered `asked`, and `next` is the prompt that has both.
  void add(const PromptSpec& asked, const Reply& reply, const PromptSpec& next);
  /// Messages with no brackets or else a string, as JSON. "" if `prompt` has no reply in it.
  [[nodiscard]] std::string prompt_with_replies(const PromptSpec& prompt) const;

 private:
  struct Exchange {
    PromptSpec asked;
    std::string text;
    uint32_t tokens = 0;
  };

  bool takes_messages_;
  uint32_t turn_tokens_;
  mutable std::mutex mutex_;
  boost::unordered_flat_map<uint64_t, std::shared_ptr<const Exchange>> by_block_;
  std::deque<uint64_t> order_;  // The oldest are forgotten first.
  size_t bytes_ = 0;
};

}  // namespace replay
