#pragma once

#include <cstdint>
#include <optional>

#include "results/run_data.hpp"

namespace replay {

/// How many conversations there were, on average over the schedule. In a closed loop each has a
/// slot.
struct SlotUse {
  double open = 0;  // In flight, or between two turns.
  double hung = 0;  // The open ones that waited for a request that never succeeded.

  [[nodiscard]] double working() const { return open - hung; }
};

/// How much of its load a run got to the server.
struct Delivery {
  std::optional<uint64_t> became_due;  // These three are unknown for a run that was killed.
  std::optional<uint64_t> sent;
  std::optional<uint64_t> never_due;  // Also unknown for a run that was stopped.
  /// The share of the due rows that no earlier turn held back beyond the end of the schedule. Only
  /// for conversations in an open loop.
  std::optional<double> ready_in_time;
  std::optional<SlotUse> conversations;  // Only where the server sets the pace.
  std::optional<SlotUse> slots;          // `conversations`, if the run is a closed loop.
};

/// A loop that spreads its users counts its slots over the `steady` window.
Delivery delivery_of(const RunData& run, const std::optional<Span>& steady = {});

}  // namespace replay
