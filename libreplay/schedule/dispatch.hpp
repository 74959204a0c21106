#pragma once

#include <cstdint>

#include "schedule/plays.hpp"
#include "schedule/selection.hpp"

namespace replay {

/// One request to be sent: a row of one play. Times count from the start of the run.
struct Dispatch {
  uint64_t id = 0;
  uint32_t row = Row::none;  // Into Trace::rows.
  Play play;
  Nanos due{};
  Nanos dependency_wait{};  // From `due` until the rows that it waits for let it go.
  Nanos cap_wait{};         // From then until it got a slot.
  bool has_slot = false;
  bool ends_pause = false;  // It opens a slot that has been in use before.
  bool is_warmup = false;   // A lane's warm-up request, which asks for one token.
  bool was_spread = false;  // Its user paused for a good part of a reply.
  bool is_alarm = false;    // No request, but a time at which to call `Scheduler::wake`.

  [[nodiscard]] uint32_t output_length(const Row& sent) const {
    return is_warmup ? 1 : sent.output_length;
  }

  /// A step of a ramp, or the end of a user's pause. It has no row until `Scheduler::admit` gives
  /// it the one that takes the slot.
  [[nodiscard]] bool opens_slot() const { return row == Row::none && !is_alarm; }
  /// When an exact client sends it. Any time beyond this is the client's lateness.
  [[nodiscard]] Nanos send_time() const { return due + dependency_wait + cap_wait; }
};

/// What became of a run's schedule.
struct Accounts {
  /// The rows that the run is judged on: those that became due before the duration ended or, with
  /// no duration, all of them.
  Selection due;
  uint64_t sent = 0;
  /// Rows that would have become due in time only against a faster server. They are no errors.
  uint64_t never_due = 0;
  /// Turns that were left out because a context overflow had ended their stream.
  uint64_t skipped = 0;
};

}  // namespace replay
