#include "cache/prefix_cache.hpp"

#include <algorithm>

namespace replay {

PrefixCache::PrefixCache(const CacheOptions& options, uint32_t block_size)
    : block_size_(block_size), inclusive_(options.inclusive) {
  for (const auto& [name, capacity] : options.tiers) {
    tiers_.emplace_back(options.policy, capacity / block_size);
    counts_.push_back({name, capacity});
  }
}

PrefixCache::PrefixCache(const CacheOptions& options, const BlockTrace& trace)
    : PrefixCache(options, trace.block_size) {
  if (options.pin_tokens == 0) return;
  pinned_ = most_used_blocks(trace, options.pin_tokens / block_size_);
  counts_.insert(counts_.begin(), {std::string(pin_tier_name), options.pin_tokens});
}

uint32_t PrefixCache::serve(std::span<const Block> blocks, uint32_t known_tokens) {
  uint32_t hit = 0;
  for (const Block block : blocks) {
    TierCounts* holder = nearest_holder(block);
    if (holder == nullptr) break;
    const uint32_t tokens = std::min(block_size_, known_tokens - hit);
    holder->hit_tokens += tokens;
    hit += tokens;
  }
  for (size_t i = blocks.size(); i-- > 0;) use(blocks[i]);
  trim();
  return hit;
}

TierCounts* PrefixCache::nearest_holder(Block block) {
  if (is_pinned(block)) return &counts_.front();
  for (size_t i = 0; i < tiers_.size(); ++i) {
    if (tiers_[i].holds(block)) return &counts_of(i);
  }
  return nullptr;
}

void PrefixCache::use(Block block) {
  if (is_pinned(block) || tiers_.empty()) return;
  if (inclusive_) {
    for (Tier& tier : tiers_) tier.put(block, tier.take(block) + 1);
    return;
  }
  uint32_t uses = 1;
  for (Tier& tier : tiers_) uses += tier.take(block);
  tiers_.front().put(block, uses);
}

void PrefixCache::trim() {
  dropped_.clear();
  for (size_t i = 0; i < tiers_.size(); ++i) {
    while (tiers_[i].is_over_capacity()) {
      const Block block = tiers_[i].victim();
      const uint32_t uses = tiers_[i].take(block);
      counts_of(i).evicted_tokens += block_size_;
      if (!inclusive_ && i + 1 < tiers_.size()) {
        tiers_[i + 1].put(block, uses);
      } else if (nearest_holder(block) == nullptr) {
        dropped_.push_back(block);
      }
    }
  }
}

Simulation simulate(const BlockTrace& trace, const CacheOptions& options) {
  PrefixCache cache(options, trace);
  std::vector<uint32_t> hits;
  hits.reserve(trace.rows.size());
  for (const auto& row : trace.rows) hits.push_back(cache.serve(trace.blocks_of(row), row.ideal));
  return {std::move(hits), cache.counts()};
}

}  // namespace replay
