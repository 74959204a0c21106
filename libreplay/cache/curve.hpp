#pragma once

#include <cstdint>
#include <vector>

#include "cache/blocks.hpp"

namespace replay {

struct CurvePoint {
  uint64_t capacity = 0;
  uint64_t hits = 0;  // Those of a pinned tier are not among them.

  [[nodiscard]] std::optional<double> hit_rate(uint64_t input_tokens) const {
    return ratio(static_cast<double>(hits), static_cast<double>(input_tokens));
  }
};

/// Round numbers of tokens, six to a decade, from one block to the first that holds every block.
std::vector<uint64_t> round_capacities(const BlockTrace& blocks);

/// The hits of an LRU cache at every capacity, from one pass. A block hits if fewer blocks than the
/// capacity were used since its last use (its stack distance). Its parents were used after it, so
/// they then hit too.
class LruCurve {
 public:
  /// The prompts before `first_counted` only fill the cache.
  explicit LruCurve(const BlockTrace& trace, size_t first_counted = 0);

  [[nodiscard]] uint64_t hit_tokens(uint64_t capacity_tokens) const;
  [[nodiscard]] std::vector<CurvePoint> at(const std::vector<uint64_t>& capacities) const;
  /// The least capacity, in tokens, that gives this share of the ideal hits.
  [[nodiscard]] uint64_t capacity_for(double share_of_ideal) const;

 private:
  uint32_t block_size_;
  std::vector<uint64_t> hits_;  // By capacity in blocks.
};

}  // namespace replay
