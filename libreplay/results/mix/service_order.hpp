#pragma once

#include <cstdint>
#include <optional>

#include "results/causes/waits.hpp"

namespace replay {

/// What the order of first tokens shows of the priorities that --for gave.
struct ServiceOrder {
  uint64_t chances = 0;  // Urgent requests that came while a less urgent one was clearly queued.
  uint64_t passed = 0;   // Those of them that were answered before it.
  bool is_off = false;   // The engine's settings say that it ignores priorities.

  /// With fewer chances, the order says nothing.
  [[nodiscard]] bool is_telling() const { return is_off || chances >= 5; }
  [[nodiscard]] bool shows_no_effect() const {
    return is_off || (is_telling() && 5 * passed < chances);
  }
};

/// Nothing unless the kinds of a streamed run differ in priority.
std::optional<ServiceOrder> find_service_order(const RunData& run, const Waits& waits);

}  // namespace replay
