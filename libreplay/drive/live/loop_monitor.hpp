#pragma once

#include <algorithm>
#include <utility>

#include "base/units.hpp"

namespace replay {

/// Tells how busy an event loop is, and how long data may have waited for it. The kernel stamps
/// only the newest unread data, so after a pause of the client the stamp is fresh though older data
/// has waited throughout. A pause shows instead as a tick of the loop that comes late.
class LoopMonitor {
 public:
  static constexpr Nanos tick_interval = 10ms;

  /// Notes a tick, and returns when the next is due.
  Clock::time_point tick(Clock::time_point now) {
    crowded_ = std::exchange(events_, 0) > crowded_events_per_tick;
    if (now - next_tick_ > 1ms) {
      absence_ = now - next_tick_;
      returned_ = now;
    }
    return next_tick_ = now + tick_interval;
  }

  /// A read or a send: each would wake the loop.
  void count_event() { ++events_; }
  /// Whether events came thick in the last interval.
  [[nodiscard]] bool is_crowded() const { return crowded_; }

  [[nodiscard]] Nanos delay(Clock::time_point arrived, Clock::time_point read) const {
    const bool just_returned = read - returned_ < tick_interval;
    return std::max({read - arrived, read - next_tick_, just_returned ? absence_ : 0ns});
  }

 private:
  static constexpr size_t crowded_events_per_tick = 120;

  size_t events_ = 0;
  bool crowded_ = false;
  Clock::time_point next_tick_ = Clock::now() + tick_interval;
  Clock::time_point returned_;
  Nanos absence_{};
};

}  // namespace replay
