#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

#include "base/units.hpp"

namespace replay {

/// The limit on requests in flight, shared by all threads. Rows over it wait in order of arrival.
/// With no limit it takes no lock.
class Cap {
 public:
  struct Waiter {
    size_t row = 0;
    Nanos since{};
  };

  /// From `closes_at` on, no waiter is let in.
  Cap(std::optional<uint32_t> limit, std::optional<Nanos> closes_at)
      : limit_(limit), closes_at_(closes_at.value_or(Nanos::max())) {}

  /// Takes a place for the row and returns true, or else queues it.
  bool enter(size_t row, Nanos now);
  /// Gives up a place. If a row was waiting it now has the place, and the caller must send it.
  std::optional<Waiter> leave(Nanos now);

  [[nodiscard]] size_t free_places() const;
  [[nodiscard]] size_t waiting() const;

 private:
  std::optional<uint32_t> limit_;
  Nanos closes_at_;
  mutable std::mutex mutex_;
  uint32_t taken_ = 0;
  std::deque<Waiter> queue_;
};

}  // namespace replay
