#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

namespace replay {

/// Sequences that are stored as paths from a common root, so that a shared start is kept once.
/// Nodes are numbered from 0 as they are added. Memory grows with the branches, not with the nodes.
class PrefixTree {
 public:
  using Node = uint32_t;
  static constexpr Node root = std::numeric_limits<Node>::max();

  struct Path {
    Node last = root;
    uint32_t length = 0;
  };

  /// Throws std::bad_alloc when the numbers run out.
  Path add_below(Path parent);

  [[nodiscard]] uint32_t size() const { return size_; }
  [[nodiscard]] std::vector<Node> nodes_of(Path path) const;
  /// The path in runs of consecutive nodes, from the root: each run's first node, and the length of
  /// the path up to its end. A run begins at the same node in all the paths that go through it.
  [[nodiscard]] std::vector<std::pair<Node, uint32_t>> branches_of(Path path) const;
  /// Its first `length` nodes, or all that it has.
  [[nodiscard]] Path start_of(Path path, uint32_t length) const;
  /// How many leading nodes two paths have in common.
  [[nodiscard]] uint32_t shared_length(Path first, Path second) const;

 private:
  /// Nodes with consecutive numbers, each the child of the one before.
  struct Branch {
    Node first = 0;
    Path parent;
    uint32_t parent_branch = 0;
  };

  [[nodiscard]] uint32_t branch_of(Node node) const;

  std::vector<Branch> branches_;
  uint32_t size_ = 0;
};

}  // namespace replay
