#pragma once

#include <cstdint>
#include <vector>

namespace replay::serving {

/// A run of tokens, from the end of the piece before it. An id stands for the piece's text and for
/// all the text before it, so two requests share a piece as far as the shorter one goes.
struct Piece {
  uint64_t id = 0;
  uint32_t end = 0;
};

/// What a request's tokens are, as far as a prefix cache can tell. The last piece has no end, and
/// takes in the reply.
class Tokens {
 public:
  Tokens() = default;
  /// They begin with the part of a chat template that comes before the prompt. The 5 tokens that
  /// close the message and open the reply come after it, as in ChatML. Not even that part is
  /// shared between two scopes of the cache.
  explicit Tokens(uint32_t template_tokens, uint64_t cache_scope = 0)
      : offset_(template_tokens > 5 ? template_tokens - 5 : 0) {
    add(cache_scope, 0);
  }

  /// Those of a request that shares nothing. `id` is its own.
  static Tokens unshared(uint64_t id) {
    Tokens tokens;
    tokens.finish(id);
    return tokens;
  }

  /// `end` counts the prompt's own tokens, without the template's.
  void add(uint64_t id, uint32_t end) {
    if (offset_ + end > length()) pieces_.push_back({id, offset_ + end});
  }
  void finish(uint64_t id) { pieces_.push_back({id, UINT32_MAX}); }

  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }

 private:
  [[nodiscard]] uint32_t length() const { return pieces_.empty() ? 0 : pieces_.back().end; }

  uint32_t offset_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace replay::serving
