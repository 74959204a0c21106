#include "serving/block_pool.hpp"

#include <algorithm>

namespace replay::serving {

BlockPool::BlockPool(uint64_t pages, uint32_t page_size, Eviction eviction)
    : capacity_(pages), page_size_(page_size), eviction_(eviction), empty_(pages) {}

BlockPool::Match BlockPool::match(const Tokens& tokens, uint32_t most) const {
  Match found;
  while (found.pages < most) {
    const Stretch stretch = stretch_at(tokens, found.pages, most);
    const uint32_t node = find(stretch.piece, found.pages);
    if (node == 0) break;
    const uint32_t end = std::min(nodes_[node].end, stretch.end);
    if (nodes_[node].holders == 0) found.unheld += end - found.pages;
    found.pages = end;
    found.stamp = nodes_[node].stamp;
  }
  return found;
}

bool BlockPool::grow(Hold& hold, uint32_t pages) {
  if (pages <= hold.pages()) return true;
  const uint32_t needed = pages - hold.pages();
  if (needed > free_pages()) return false;
  if (needed > empty_) evict(needed - empty_);
  empty_ -= needed;
  hold.own += needed;
  return true;
}

void BlockPool::cache(Hold& hold, const Tokens& tokens, uint32_t pages) {
  while (hold.cached < pages) {
    const Stretch stretch = stretch_at(tokens, hold.cached, pages);
    const uint32_t known = find(stretch.piece, hold.cached);
    hold.last_node =
        known != 0 ? acquire(known, stretch.end)
                   : add({stretch.piece, hold.cached, stretch.end, hold.last_node, 1, stamp_});
    const uint32_t count = nodes_[hold.last_node].end - hold.cached;
    const uint32_t given_up = std::min(count, hold.own);
    hold.cached += count;
    hold.own -= given_up;
    if (known != 0) empty_ += given_up;
  }
}

void BlockPool::release(Hold& hold) {
  empty_ += hold.own;
  for (uint32_t place = hold.last_node; place != 0; place = nodes_[place].parent) {
    Node& node = nodes_[place];
    if (--node.holders > 0) continue;
    unheld_ += node.end - node.begin;
    node.older = nodes_[0].older;
    node.newer = 0;
    nodes_[node.older].newer = place;
    nodes_[0].older = place;
  }
  hold = {};
}

Hold BlockPool::hold_prefix(const Tokens& tokens, uint32_t pages) {
  Hold hold;
  cache(hold, tokens, match(tokens, pages).pages);
  pages = static_cast<uint32_t>(std::min<uint64_t>(pages, hold.cached + free_pages()));
  grow(hold, pages);
  cache(hold, tokens, pages);
  return hold;
}

void BlockPool::remember(const Tokens& tokens, uint32_t pages, uint32_t stamp) {
  stamp_ = stamp;
  Hold hold = hold_prefix(tokens, pages);
  release(hold);
}

BlockPool::Stretch BlockPool::stretch_at(const Tokens& tokens, uint32_t page, uint32_t most) const {
  const auto piece =
      std::ranges::lower_bound(tokens.pieces(), (page + 1) * page_size_, {}, &Piece::end);
  return {piece->id, std::min(piece->end / page_size_, most)};
}

uint32_t BlockPool::find(uint64_t piece, uint32_t begin) const {
  const auto found = by_start_.find({piece, begin});
  return found == by_start_.end() ? 0 : found->second;
}

uint32_t BlockPool::add(const Node& node) {
  auto place = static_cast<uint32_t>(nodes_.size());
  if (spare_nodes_.empty()) {
    nodes_.push_back(node);
  } else {
    place = spare_nodes_.back();
    spare_nodes_.pop_back();
    nodes_[place] = node;
  }
  by_start_[{node.piece, node.begin}] = place;
  return place;
}

uint32_t BlockPool::acquire(uint32_t node, uint32_t end) {
  Node front = nodes_[node];
  front.end = std::min(front.end, end);
  if (front.holders++ == 0) unheld_ -= front.end - front.begin;
  if (front.end == nodes_[node].end) {
    if (nodes_[node].holders++ == 0) unlink(node);
    return node;
  }
  // The back keeps the node's number, which its children and its holders refer to.
  const uint32_t added = add(front);
  nodes_[node].begin = front.end;
  nodes_[node].parent = added;
  by_start_[{front.piece, front.end}] = node;
  return added;
}

void BlockPool::unlink(uint32_t node) {
  nodes_[nodes_[node].older].newer = nodes_[node].newer;
  nodes_[nodes_[node].newer].older = nodes_[node].older;
}

void BlockPool::evict(uint64_t pages) {
  for (uint64_t done = 0; done < pages;) {
    const uint32_t oldest = nodes_[0].newer;
    Node& leaf = nodes_[oldest];
    uint32_t count = leaf.end - leaf.begin;
    if (eviction_ == Eviction::pages)
      count = static_cast<uint32_t>(std::min<uint64_t>(count, pages - done));
    leaf.end -= count;
    done += count;
    unheld_ -= count;
    empty_ += count;
    evicted_ += count;
    if (leaf.end > leaf.begin) continue;
    unlink(oldest);
    by_start_.erase({leaf.piece, leaf.begin});
    spare_nodes_.push_back(oldest);
  }
}

}  // namespace replay::serving
