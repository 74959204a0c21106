#include "cache/prefix_cache.hpp"

#include <algorithm>
#include <utility>

namespace replay {
namespace {

constexpr uint32_t on_probation = 0;
constexpr uint32_t protected_rank = 1;

}  // namespace

uint32_t Tier::rank_for(uint32_t uses) const {
  switch (policy_) {
    case Policy::lru: break;
    case Policy::slru: return uses > 1 ? protected_rank : on_probation;
    case Policy::lfu: return uses;
  }
  return 0;
}

void Tier::put(Block block, uint32_t uses) {
  if (block >= entries_.size()) entries_.resize(block + size_t{1});
  entries_[block].uses = uses;
  ++size_;
  const uint32_t rank = rank_for(uses);
  link(block, rank);
  if (policy_ != Policy::slru || rank != protected_rank) return;
  const Queue& protected_blocks = queues_[protected_rank];
  if (protected_blocks.size * 5 <= capacity_ * 4) return;
  const Block demoted = protected_blocks.oldest;
  unlink(demoted);
  link(demoted, on_probation);
}

uint32_t Tier::take(Block block) {
  if (!holds(block)) return 0;
  --size_;
  unlink(block);
  return std::exchange(entries_[block].uses, 0);
}

void Tier::link(Block block, uint32_t rank) {
  Queue& queue = queues_[rank];
  entries_[block] = {queue.newest, none, rank, entries_[block].uses};
  (queue.size++ == 0 ? queue.oldest : entries_[queue.newest].newer) = block;
  queue.newest = block;
}

void Tier::unlink(Block block) {
  const Entry& entry = entries_[block];
  const auto place = queues_.find(entry.rank);
  Queue& queue = place->second;
  (entry.older == none ? queue.oldest : entries_[entry.older].newer) = entry.newer;
  (entry.newer == none ? queue.newest : entries_[entry.newer].older) = entry.older;
  if (--queue.size == 0) queues_.erase(place);
}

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
