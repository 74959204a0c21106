#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cache/tier.hpp"

namespace replay {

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
