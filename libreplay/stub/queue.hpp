#pragma once

#include <algorithm>
#include <functional>
#include <queue>
#include <vector>

#include "stub/options.hpp"

namespace replay {

struct Booking {
  Clock::time_point start;  // When it leaves the queue.
  Clock::time_point first_token;
  Clock::time_point end;
};

/// Makes the stub saturate as a server does. Requests get one of `max_running` places in order of
/// arrival, and are then prefilled one at a time.
class StubQueue {
 public:
  explicit StubQueue(const StubOptions& options) : options_(options) {}

  /// Books a request's whole course.
  Booking admit(Clock::time_point arrived, uint32_t uncached_tokens, uint32_t tokens) {
    Booking booking{.start = std::max(arrived, prefill_free_)};
    if (ends_.size() == options_.max_running) {
      booking.start = std::max(booking.start, ends_.top());
      ends_.pop();
    }
    Clock::time_point prefilled = booking.start;
    if (const auto rate = options_.prefill_rate)
      prefill_free_ = prefilled += uncached_tokens * Nanos(1s) / *rate;
    booking.first_token = prefilled + options_.ttft;
    booking.end = booking.first_token + (std::max(tokens, 1U) - 1) * options_.itl;
    if (options_.max_running) ends_.push(booking.end);
    return booking;
  }

 private:
  const StubOptions& options_;
  Clock::time_point prefill_free_;
  std::priority_queue<Clock::time_point, std::vector<Clock::time_point>, std::greater<>> ends_;
};

}  // namespace replay
