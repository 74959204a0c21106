#include "serving/trace_tokens.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "trace/tenant.hpp"

namespace replay::serving {

TraceTokens::TraceTokens(const Trace& trace, Sharing sharing, uint32_t template_tokens)
    : trace_(trace),
      template_tokens_(template_tokens),
      sequence_(trace, sharing),
      shared_lengths_(trace.sessions.size()) {
  for (const Row& row : trace.rows) {
    if (row.turn > 0) continue;
    shared_lengths_[row.session] =
        std::min(row.id_count, row.input_length / trace.block_size) * trace.block_size;
  }
}

Tokens TraceTokens::add(const Row& row, uint32_t prefix_set) {
  // The text of a prompt and its reply is then the start of the next turn's.
  const Row* next = trace_.turn_with_reply_to(row);
  const BlockTrace::Prompt& prompt = sequence_.add(next != nullptr ? *next : row, prefix_set);
  const BlockTrace& sent = sequence_.sent();
  // Such a conversation is one text, of which each turn sends more, replies included.
  const bool is_one_text = trace_.appends(row) && (row.turn > 0 || row.next_turn != Row::none);
  const uint64_t length = is_one_text ? shared_lengths_[row.session] : prompt.tokens;
  const uint64_t scope = tenant_of(trace_, row).cache_scope;
  Tokens tokens(template_tokens_, scope);
  for (const auto& [first, blocks] : sent.tree.branches_of(prompt.blocks)) {
    tokens.add(uint64_t{first} + 1,
               static_cast<uint32_t>(std::min(uint64_t{blocks} * sent.block_size, length)));
  }
  tokens.finish(is_one_text ? hash_numbers({row.session, prefix_set, scope})
                            : hash_numbers({sent.rows.size()}));
  return tokens;
}

}  // namespace replay::serving
