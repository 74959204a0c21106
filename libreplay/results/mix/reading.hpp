#pragma once

// What the reader of a streamed reply feels: its pauses, and whether it keeps ahead of them.

#include <optional>
#include <span>

#include "results/run_data.hpp"

namespace replay {

/// A gap between two chunks of a reply counts as a stall if it is longer.
inline constexpr Nanos shortest_stall = 250ms;

/// Etalon's fluidity index: the share of a reader's deadlines that a reply met. The first token is
/// due after 100 ms and each later one after 50 ms, and early tokens bank their slack. `chunks`
/// hold `tokens` between them, and count from the send, before which it waited `held_back_ms`.
double fluidity_of(std::span<const Nanos> chunks, double tokens, double held_back_ms = 0);

/// Gives a streamed reply that succeeded its stalls and its fluidity.
void note_reading(Record& record, std::span<const Nanos> chunks);

struct Stalls {
  uint64_t count = 0;
  uint64_t requests = 0;  // That had one.
  double share = 0;       // Of the replies that could have.
};

/// Of some replies. Both are unknown unless some came in several chunks.
struct Reading {
  std::optional<Stalls> stalls;
  std::optional<double> fluidity;  // The mean.
};

Reading reading_of(Records records);

}  // namespace replay
