#pragma once

#include <optional>

#include "base/units.hpp"

// When data reached this machine. The kernel stamps it on the wall clock, and we measure on the
// steady one.

namespace replay {

/// Both clocks at one moment.
struct ClockPair {
  Nanos wall{};
  Clock::time_point steady;
};

ClockPair read_clocks();

/// The kernel's `stamp` on the steady clock. It is the time of the `read` instead if there is no
/// stamp, or if the wall clock has been stepped since the request was `sent`.
Clock::time_point arrival_time(std::optional<Nanos> stamp, const std::optional<ClockPair>& sent,
                               const ClockPair& read);

/// Notes whether a read brought a stamp, for `log_if_stamps_are_missing`.
void note_stamp(bool is_there);
/// Says so, once, if this process has read data and none of it had a stamp. A few reads without
/// one mean nothing: Linux takes a moment to begin stamping.
void log_if_stamps_are_missing();

}  // namespace replay
