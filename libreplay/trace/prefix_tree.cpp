#include "trace/prefix_tree.hpp"

#include <algorithm>
#include <new>
#include <numeric>

namespace replay {

PrefixTree::Path PrefixTree::add_below(Path parent) {
  if (size_ == root) throw std::bad_alloc();
  if (parent.length == 0) {
    branches_.push_back({size_});
  } else if (parent.last + 1 != size_) {
    branches_.push_back({size_, parent, branch_of(parent.last)});
  }
  return {size_++, parent.length + 1};
}

std::vector<PrefixTree::Node> PrefixTree::nodes_of(Path path) const {
  std::vector<Node> nodes(path.length);
  auto from = nodes.begin();
  for (const auto& [first, length] : branches_of(path)) {
    std::iota(from, nodes.begin() + length, first);
    from = nodes.begin() + length;
  }
  return nodes;
}

std::vector<std::pair<PrefixTree::Node, uint32_t>> PrefixTree::branches_of(Path path) const {
  std::vector<std::pair<Node, uint32_t>> runs;
  for (uint32_t place = path.length > 0 ? branch_of(path.last) : 0; path.length > 0;) {
    const Branch& branch = branches_[place];
    runs.emplace_back(branch.first, path.length);
    path = branch.parent;
    place = branch.parent_branch;
  }
  std::ranges::reverse(runs);
  return runs;
}

PrefixTree::Path PrefixTree::start_of(Path path, uint32_t length) const {
  if (length == 0) return {};
  if (length >= path.length) return path;
  const Branch* branch = &branches_[branch_of(path.last)];
  while (branch->parent.length >= length) branch = &branches_[branch->parent_branch];
  return {branch->first + (length - branch->parent.length - 1), length};
}

uint32_t PrefixTree::shared_length(Path first, Path second) const {
  if (first.length == 0 || second.length == 0) return 0;
  uint32_t first_branch = branch_of(first.last);
  uint32_t second_branch = branch_of(second.last);
  while (first_branch != second_branch) {
    // The younger of two branches cannot be on the way to the older.
    if (first_branch < second_branch) {
      std::swap(first, second);
      std::swap(first_branch, second_branch);
    }
    first = branches_[first_branch].parent;
    first_branch = branches_[first_branch].parent_branch;
    if (first.length == 0) return 0;
  }
  return std::min(first.length, second.length);
}

uint32_t PrefixTree::branch_of(Node node) const {
  const auto after = std::ranges::upper_bound(branches_, node, {}, &Branch::first);
  return static_cast<uint32_t>(after - branches_.begin()) - 1;
}

}  // namespace replay
