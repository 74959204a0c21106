#pragma once

#include <string>
#include <string_view>

#include "prompt/prompt.hpp"
#include "protocol/reply.hpp"

namespace replay {

/// Appends the chat messages that stand for `reply` in a conversation, each followed by a comma, so
/// that a strict server takes the messages `next` after them: roles alternate, and each tool call
/// has its result. A reply that failed or has no text becomes the words of `stand_in`.
void append_reply(std::string& history, const Reply& reply, const PromptSpec& stand_in,
                  std::string_view next);

}  // namespace replay
