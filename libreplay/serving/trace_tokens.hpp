#pragma once

#include <vector>

#include "cache/blocks.hpp"
#include "serving/tokens.hpp"

namespace replay::serving {

/// Turns the rows of a trace into the tokens that a server would get.
class TraceTokens {
 public:
  TraceTokens(const Trace& trace, Sharing sharing, uint32_t template_tokens);

  /// A row may come many times. It shares a prefix only with rows of the same `prefix_set`.
  Tokens add(const Row& row, uint32_t prefix_set);

 private:
  const Trace& trace_;
  uint32_t template_tokens_;
  BlockSequence sequence_;
  /// By session: the tokens of its first turn's whole blocks, which others can have too.
  std::vector<uint32_t> shared_lengths_;
};

}  // namespace replay::serving
