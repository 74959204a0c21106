#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "trace/trace.hpp"

namespace replay {

/// As in servers, a block is known by its own id and all the ids before it. Blocks are numbered
/// from 0 in order of first use, so a parent has a lower number than its children.
using Block = uint32_t;

/// A sequence of prompts as a prefix cache sees it.
struct BlockTrace {
  struct Prompt {
    size_t first = 0;  // Where its blocks start in `uses`.
    uint32_t count = 0;
    uint32_t tokens = 0;
    /// Its tokens that earlier prompts have sent: its hit with unlimited capacity. A block that was
    /// only ever sent in part gives that part.
    uint32_t ideal = 0;
    std::optional<uint32_t> source;  // The latest prompt that had the last of those blocks.
  };

  uint32_t block_size = 0;
  uint32_t block_count = 0;
  std::vector<Prompt> rows;
  std::vector<Block> uses;

  [[nodiscard]] std::span<const Block> blocks_of(const Prompt& row) const {
    return std::span(uses).subspan(row.first, row.count);
  }
};

/// Whether a prompt's tokens past its last id are blocks too. They can hit only if the very same
/// prompt is sent again.
enum class Tails : uint8_t { left_out, counted };

/// For the first `row_count` rows, in the trace's order.
BlockTrace chain_blocks(const Trace& trace, size_t row_count, Tails tails = Tails::left_out);

/// Puts the prompts of a BlockTrace into the order in which a run sends them, one at a time.
class BlockSequence {
 public:
  explicit BlockSequence(const BlockTrace& prompts);
  BlockSequence(const BlockSequence&) = delete;
  BlockSequence& operator=(const BlockSequence&) = delete;
  ~BlockSequence();

  /// A row may come many times. It shares blocks only with rows of the same `prefix_set`.
  const BlockTrace::Prompt& add(uint32_t row, uint32_t prefix_set);
  [[nodiscard]] const BlockTrace& sent() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Marks the `count` blocks that most rows use. No block is used more than its parent.
std::vector<bool> most_used_blocks(const BlockTrace& trace, uint64_t count);

}  // namespace replay
