#include "cache/tier.hpp"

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

}  // namespace replay
