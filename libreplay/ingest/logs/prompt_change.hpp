#pragma once

#include "ingest/logs/logged_requests.hpp"
#include "trace/misses.hpp"

namespace replay {

/// Why two requests are compared.
enum class Kinship : uint8_t {
  next_turn,
  chained,       // The later one names the earlier one's response, and sends only what is new.
  same_program,  // They have nearly the same system prompt and tools, but their own messages.
};

struct PromptChange {
  bool is_none = false;      // The later prompt begins with all of the earlier one.
  std::optional<Miss> miss;  // Nothing if the change costs next to no tokens.
};

/// Names the first difference between two prompts. It costs the tokens from there to the next
/// difference, as far as the `later` request found them nowhere else.
PromptChange find_change(const Outlines& outlines, const LoggedRequest& earlier,
                         const LoggedRequest& later, Kinship kinship, uint32_t block_size);

}  // namespace replay
