#pragma once

#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/hash.hpp"
#include "trace/prefix_tree.hpp"

namespace replay {

/// Builds a PrefixTree from sequences of keys. A path mostly goes on to the node with the next
/// number, so only the first node of each branch needs a place in a hash table.
template <typename Keys>
class BasicPrefixIndex {
 public:
  explicit BasicPrefixIndex(PrefixTree& tree) : tree_(tree) {}

  /// `path` and one more key.
  PrefixTree::Path extend(PrefixTree::Path path, uint64_t key) {
    const auto kept = static_cast<Keys::value_type>(key);
    const size_t next = size_t{path.last} + 1;
    if (next < keys_.size() && keys_[next] == kept && !starts_branch_[next])
      return {path.last + 1, path.length + 1};
    const bool starts_branch = next != keys_.size();
    if (starts_branch) {
      const auto [entry, is_new] =
          branches_.try_emplace(hash_numbers({path.last, key}), tree_.size());
      if (!is_new) return {entry->second, path.length + 1};
    }
    keys_.push_back(kept);
    starts_branch_.push_back(starts_branch);
    return tree_.add_below(path);
  }

  [[nodiscard]] const PrefixTree& tree() const { return tree_; }
  [[nodiscard]] uint64_t key_of(PrefixTree::Node node) const { return keys_[node]; }

 private:
  PrefixTree& tree_;
  Keys keys_;  // By node, as is the next.
  std::vector<bool> starts_branch_;
  boost::unordered_flat_map<uint64_t, PrefixTree::Node> branches_;  // By parent and key.
};

using PrefixIndex = BasicPrefixIndex<std::vector<uint64_t>>;

}  // namespace replay
