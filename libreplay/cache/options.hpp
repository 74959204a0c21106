#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"

namespace replay {

/// Which block a full tier evicts.
enum class Policy : uint8_t {
  lru,   // The least recently used.
  slru,  // The same, but blocks used twice are protected, in up to 80% of the capacity.
  lfu,   // The one used least often since it came in; of several, the least recently used.
};
BOOST_DESCRIBE_ENUM(Policy, lru, slru, lfu)

struct TierSpec {
  std::string name;
  uint64_t capacity_tokens = 0;
};

inline constexpr std::string_view pin_tier_name = "pin";

struct CacheOptions {
  std::vector<TierSpec> tiers;  // The nearest first.
  /// Every tier gets a copy of each block. Otherwise a block is in one tier: what one evicts falls
  /// into the next, and a hit moves back to the first.
  bool inclusive = false;
  Policy policy = Policy::lru;
  /// The size of a tier before the others, which holds the most used blocks and never evicts.
  uint64_t pin_tokens = 0;
};

}  // namespace replay
