#pragma once

#include <string>
#include <vector>

#include "protocol/body.hpp"
#include "trace/trace.hpp"

namespace replay {

class Corpus;

/// The text of an agent tree's blocks. Each is a few words of its own and then a stretch of one
/// long text, so that its length takes no time to find, and writing it is a copy.
class BlockTexts {
 public:
  BlockTexts(uint64_t seed, const Corpus* corpus);

  /// Gives `write` the pieces of `tokens` tokens, which begin with a space.
  void write(uint64_t key, uint32_t tokens, const auto& write) const;

 private:
  uint64_t seed_;
  std::string text_;
  std::vector<uint32_t> starts_;  // Of its tokens.
};

/// The body of one request of an agent tree. It can be megabytes, so it is never held whole, but
/// written a piece at a time while it is sent.
class TreeBody {
 public:
  struct Framing {
    std::string marker;  // Escaped for JSON. It comes on top of the prompt's tokens.
    bool shares_system_prompt = false;
    std::string ending;  // The body's other fields, and its closing brace.
    Endpoint endpoint = Endpoint::chat;
  };

  TreeBody(const BlockTexts& texts, const Trace& trace, const Row& row, Framing framing);

  [[nodiscard]] size_t size() const;
  /// A step for each block of the prompt, and for each part of that size of its tail.
  [[nodiscard]] size_t steps() const { return (tokens_ + block_size_ - 1) / block_size_; }
  /// Appends from `step` on until `out` has about `bytes`, and returns the next step.
  size_t append(std::string& out, size_t step, size_t bytes) const;

 private:
  void open_message(size_t place, const auto& write) const;
  size_t write_steps(size_t step, const auto& is_full, const auto& write) const;

  const BlockTexts& texts_;
  uint32_t tokens_;
  uint32_t block_size_;
  uint64_t salt_;
  uint64_t tail_salt_;
  std::vector<PrefixTree::Node> blocks_;
  std::vector<Message> messages_;
  Framing framing_;
};

}  // namespace replay
