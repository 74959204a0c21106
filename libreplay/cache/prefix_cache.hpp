#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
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

/// One tier's totals. A token that hits is counted in one tier only.
struct TierCounts {
  std::string name;
  uint64_t capacity_tokens = 0;
  uint64_t hit_tokens = 0;
  uint64_t evicted_tokens = 0;  // Whole blocks, since a partial one takes a block's room.
};

/// The model of a server's prefix cache, which `analyze`, a run's prediction and the stub share.
class PrefixCache {
 public:
  /// With no pinned tier.
  PrefixCache(const CacheOptions& options, uint32_t block_size);
  /// With the trace's most used blocks pinned, if `options` ask for that.
  PrefixCache(const CacheOptions& options, const BlockTrace& trace);

  /// Returns a prompt's hit: its longest resident run of leading blocks, but at most
  /// `known_tokens`, those that have been sent before. Then its blocks are used last to first, so
  /// that leaves leave before their parents, and each tier is trimmed.
  uint32_t serve(std::span<const Block> blocks, uint32_t known_tokens);

  /// The pinned tier first, if there is one.
  [[nodiscard]] const std::vector<TierCounts>& counts() const { return counts_; }
  /// In one of the tiers that were given.
  [[nodiscard]] uint64_t resident_tokens(size_t tier) const {
    return tiers_[tier].size() * block_size_;
  }
  /// The blocks that the last `serve` left in no tier.
  [[nodiscard]] const std::vector<Block>& dropped() const { return dropped_; }

 private:
  [[nodiscard]] bool is_pinned(Block block) const { return !pinned_.empty() && pinned_[block]; }
  /// Null if no tier has the block.
  TierCounts* nearest_holder(Block block);
  TierCounts& counts_of(size_t tier) { return counts_[counts_.size() - tiers_.size() + tier]; }
  void use(Block block);
  void trim();

  uint32_t block_size_;
  bool inclusive_;
  std::vector<bool> pinned_;
  std::vector<Tier> tiers_;
  std::vector<TierCounts> counts_;
  std::vector<Block> dropped_;
};

struct Simulation {
  std::vector<uint32_t> hits;  // Of each row, in tokens.
  std::vector<TierCounts> tiers;
};

Simulation simulate(const BlockTrace& trace, const CacheOptions& options);

}  // namespace replay
