#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "serving/tokens.hpp"

namespace replay::serving {

/// The pages that one request holds.
struct Hold {
  uint32_t last_node = 0;
  uint32_t cached = 0;  // Its leading pages, which others can hit.
  uint32_t own = 0;     // The rest.

  [[nodiscard]] uint32_t pages() const { return cached + own; }
};

/// KV memory, which running requests and the prefix cache share. A page that nobody holds stays
/// cached until its room is needed, and the one that was released longest ago goes first.
///
/// It is a radix tree of runs of pages, so its work grows with a prompt's branches and chunks, and
/// not with its length.
class BlockPool {
 public:
  enum class Eviction : uint8_t { pages, whole_leaves };

  struct Match {
    uint32_t pages = 0;
    uint32_t unheld = 0;  // How many of those pages no request holds.
    uint32_t stamp = 0;   // With which the last of them was first remembered.
  };

  BlockPool(uint64_t pages, uint32_t page_size, Eviction eviction = Eviction::pages);

  /// The leading pages that are cached, up to `most`.
  [[nodiscard]] Match match(const Tokens& tokens, uint32_t most) const;
  /// Takes free pages until it holds this many. If there are too few, it takes none.
  bool grow(Hold& hold, uint32_t pages);
  /// Makes it hold its first `pages` as cached ones. Each is either cached already, and then
  /// replaces one of its own if it has any, or is one of its own.
  void cache(Hold& hold, const Tokens& tokens, uint32_t pages);
  void release(Hold& hold);

  /// Holds as many of the first `pages` as fit, all cached.
  Hold hold_prefix(const Tokens& tokens, uint32_t pages);
  /// The same, released at once: a use of a plain LRU cache.
  void remember(const Tokens& tokens, uint32_t pages, uint32_t stamp = 0);
  /// Evicts all that nobody holds.
  void drop_unheld() { evict(unheld_); }

  [[nodiscard]] uint64_t capacity() const { return capacity_; }
  /// The pages that no request holds, cached or not.
  [[nodiscard]] uint64_t free_pages() const { return empty_ + unheld_; }
  [[nodiscard]] uint64_t empty_pages() const { return empty_; }
  [[nodiscard]] uint64_t held_pages() const { return capacity_ - free_pages(); }
  [[nodiscard]] uint64_t evicted_pages() const { return evicted_; }

 private:
  /// A run of pages of one piece. A page is of the piece that has its last token.
  struct Node {
    uint64_t piece = 0;
    uint32_t begin = 0;
    uint32_t end = 0;
    uint32_t parent = 0;
    uint32_t holders = 0;
    uint32_t stamp = 0;
    // In the ring of unheld nodes. A node comes before its parent, so the oldest is a leaf.
    uint32_t older = 0;
    uint32_t newer = 0;
  };
  /// The rest of a piece, from some page on.
  struct Stretch {
    uint64_t piece = 0;
    uint32_t end = 0;
  };

  [[nodiscard]] Stretch stretch_at(const Tokens& tokens, uint32_t page, uint32_t most) const;
  /// 0 if there is none.
  [[nodiscard]] uint32_t find(uint64_t piece, uint32_t begin) const;
  uint32_t add(const Node& node);
  /// Adds a holder to the pages of a node before `end`, and returns the node that has them.
  uint32_t acquire(uint32_t node, uint32_t end);
  void unlink(uint32_t node);
  void evict(uint64_t pages);

  uint64_t capacity_;
  uint32_t page_size_;
  Eviction eviction_;
  uint64_t empty_;
  uint64_t unheld_ = 0;
  uint64_t evicted_ = 0;
  uint32_t stamp_ = 0;               // For new nodes.
  std::vector<Node> nodes_{Node()};  // The first is the root, and the head of the ring.
  std::vector<uint32_t> spare_nodes_;
  boost::unordered_flat_map<std::pair<uint64_t, uint32_t>, uint32_t> by_start_;
};

}  // namespace replay::serving
