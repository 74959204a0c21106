#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trace/trace.hpp"

namespace replay {

/// As in servers, a block is known by its own id and all the ids before it. Blocks are numbered
/// from 0 in order of first use, so a parent has a lower number than its children.
using Block = uint32_t;

/// A trace as a prefix cache sees it.
struct BlockTrace {
  struct Prompt {
    size_t first = 0;  // Where its blocks start in `uses`.
    uint32_t count = 0;
    /// Its tokens that earlier rows have sent: its hit with unlimited capacity. A block that was
    /// only ever sent in part gives that part.
    uint32_t ideal = 0;
    std::optional<uint32_t> source;  // The latest row that had the last of those blocks.
  };

  uint32_t block_size = 0;
  uint32_t block_count = 0;
  std::vector<Prompt> rows;  // In the order of the schedule.
  std::vector<Block> uses;

  [[nodiscard]] std::span<const Block> blocks_of(const Prompt& row) const {
    return std::span(uses).subspan(row.first, row.count);
  }
};

/// For the first `row_count` rows.
BlockTrace chain_blocks(const Trace& trace, size_t row_count);

/// Marks the `count` blocks that most rows use. No block is used more than its parent.
std::vector<bool> most_used_blocks(const BlockTrace& trace, uint64_t count);

}  // namespace replay
