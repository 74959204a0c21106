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
using Block = PrefixTree::Node;

/// A sequence of prompts as a prefix cache sees it.
struct BlockTrace {
  struct Prompt {
    PrefixTree::Path blocks;
    uint32_t tokens = 0;
    /// Its tokens that earlier prompts have sent: its hit with unlimited capacity. A block that was
    /// only ever sent in part gives that part.
    uint32_t ideal = 0;
    std::optional<uint32_t> source;  // The latest prompt that had the last of those blocks.
  };

  uint32_t block_size = 0;
  PrefixTree tree;
  std::vector<Prompt> rows;

  [[nodiscard]] uint32_t block_count() const { return tree.size(); }
  [[nodiscard]] std::vector<Block> blocks_of(const Prompt& row) const {
    return tree.nodes_of(row.blocks);
  }
};

/// What decides, beyond their ids, whether two prompts share a block.
struct Sharing {
  /// A prompt's tokens past its last id are blocks too. They can hit only if the very same prompt
  /// is sent again.
  bool counts_tails = false;
  /// In an agent tree, the system message is the same in every prefix set.
  bool shares_system_prompt = false;
  /// A chat template marks where each message begins, so prompts part where their messages do.
  bool heeds_messages = false;
};

/// Takes a trace's prompts in the order in which a run sends them, one at a time.
class BlockSequence {
 public:
  explicit BlockSequence(const Trace& trace, Sharing sharing = {});
  BlockSequence(const BlockSequence&) = delete;
  BlockSequence& operator=(const BlockSequence&) = delete;
  ~BlockSequence();

  /// A row may come many times. It shares blocks only with rows of the same `prefix_set`.
  const BlockTrace::Prompt& add(const Row& row, uint32_t prefix_set);
  [[nodiscard]] const BlockTrace& sent() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// For the first `row_count` rows, in the trace's order.
BlockTrace chain_blocks(const Trace& trace, size_t row_count, Sharing sharing = {});

/// By block.
std::vector<uint32_t> count_uses(const BlockTrace& trace);

/// Marks the `count` blocks that most rows use. No block is used more than its parent.
std::vector<bool> most_used_blocks(const BlockTrace& trace, uint64_t count);

}  // namespace replay
