#include "dispatch/cap.hpp"

#include <limits>

namespace replay {

bool Cap::enter(size_t row, Nanos now) {
  if (!limit_) return true;
  const std::scoped_lock lock(mutex_);
  if (taken_ < *limit_ && queue_.empty()) {
    ++taken_;
    return true;
  }
  queue_.push_back({row, now});
  return false;
}

std::optional<Cap::Waiter> Cap::leave(Nanos now) {
  if (!limit_) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  if (queue_.empty() || now >= closes_at_) {
    --taken_;
    return std::nullopt;
  }
  const Waiter next = queue_.front();
  queue_.pop_front();
  return next;
}

size_t Cap::free_places() const {
  if (!limit_) return std::numeric_limits<size_t>::max();
  const std::scoped_lock lock(mutex_);
  return *limit_ - taken_;
}

size_t Cap::waiting() const {
  const std::scoped_lock lock(mutex_);
  return queue_.size();
}

}  // namespace replay
