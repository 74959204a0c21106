#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <vector>

#include "cache/blocks.hpp"
#include "cache/options.hpp"

namespace replay {

/// The blocks in one tier, in the order in which they would be evicted: by the rank that the policy
/// gives them, and within a rank by age.
class Tier {
 public:
  Tier(Policy policy, uint64_t capacity_blocks) : policy_(policy), capacity_(capacity_blocks) {}

  [[nodiscard]] bool holds(Block block) const {
    return block < entries_.size() && entries_[block].uses > 0;
  }
  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] bool is_over_capacity() const { return size_ > capacity_; }

  /// Adds, as the newest of its rank, a block that is not here and has been used `uses` times.
  void put(Block block, uint32_t uses);
  /// Removes a block, and returns how often it was used: 0 if it was not here.
  uint32_t take(Block block);
  /// The next to be evicted. The tier is not empty.
  [[nodiscard]] Block victim() const { return queues_.begin()->second.oldest; }

 private:
  static constexpr Block none = std::numeric_limits<Block>::max();

  struct Entry {
    Block older = none;
    Block newer = none;
    uint32_t rank = 0;
    uint32_t uses = 0;
  };
  struct Queue {
    Block oldest = none;
    Block newest = none;
    uint64_t size = 0;
  };

  [[nodiscard]] uint32_t rank_for(uint32_t uses) const;
  void link(Block block, uint32_t rank);
  void unlink(Block block);

  Policy policy_;
  uint64_t capacity_;
  uint64_t size_ = 0;
  std::vector<Entry> entries_;        // By block.
  std::map<uint32_t, Queue> queues_;  // By rank. None is empty.
};

}  // namespace replay
