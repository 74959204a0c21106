#pragma once

#include <cstdint>
#include <optional>

#include "results/run_data.hpp"

namespace replay {

/// The slots of a closed loop, on average over the time in which it began requests.
struct SlotUse {
  double open = 0;  // Had a conversation, in flight or between its turns.
  double hung = 0;  // Of those, waited in vain for a request that never succeeded.

  [[nodiscard]] double working() const { return open - hung; }
};

/// How much of its load a run got to the server.
struct Delivery {
  std::optional<uint64_t> became_due;  // These three are unknown for a run that was killed.
  std::optional<uint64_t> sent;
  std::optional<uint64_t> never_due;
  /// The share of the due rows that no earlier turn held back beyond the end of the schedule. Only
  /// for conversations in an open loop.
  std::optional<double> ready_in_time;
  std::optional<SlotUse> slots;  // Only for a closed loop.
};

Delivery delivery_of(const RunData& run);

}  // namespace replay
