#include "schedule/virtual_run.hpp"

#include <algorithm>

namespace replay {

Nanos VirtualClient::next_time(Nanos next_end) {
  if (scheduler_.has_sent_all()) {
    next_timed_.reset();
    sends_.clear();
  }
  const auto first_send = [&] { return sends_.empty() ? Nanos::max() : sends_.begin()->first; };
  while (next_timed_ && next_timed_->due <= std::min(first_send(), next_end)) {
    sends_.emplace(next_timed_->send_time(), *next_timed_);
    next_timed_ = scheduler_.next_timed();
  }
  return std::min(first_send(), next_timed_ ? next_timed_->due : Nanos::max());
}

std::optional<Dispatch> VirtualClient::act() {
  const Nanos now = sends_.begin()->first;
  Dispatch dispatch = sends_.extract(sends_.begin()).mapped();
  const bool is_sent = !dispatch.is_alarm && scheduler_.admit(dispatch, now);
  if (dispatch.is_alarm) scheduler_.wake(dispatch, now, released_);
  if (is_sent) scheduler_.started(dispatch, now, released_);
  add_released();
  return is_sent ? std::optional(dispatch) : std::nullopt;
}

void VirtualClient::finished(const Dispatch& dispatch, Nanos now, bool overflowed) {
  scheduler_.finished(dispatch, now, released_, overflowed);
  add_released();
}

void VirtualClient::add_released() {
  for (const Dispatch& dispatch : released_) sends_.emplace(dispatch.send_time(), dispatch);
  released_.clear();
}

VirtualRun::VirtualRun(Scheduler& scheduler, Latency latency, Overflows overflows)
    : scheduler_(scheduler),
      client_(scheduler),
      latency_(std::move(latency)),
      overflows_(std::move(overflows)) {}

std::optional<Dispatch> VirtualRun::next() {
  while (true) {
    const Nanos next_end = ends_.empty() ? Nanos::max() : ends_.begin()->first;
    const Nanos time = std::min(client_.next_time(next_end), next_end);
    if (time == Nanos::max()) return std::nullopt;
    if (const Nanos deadline = scheduler_.deadline(); deadline < time) {
      now_ = std::max(now_, deadline);
      scheduler_.check_deadline(now_);
      ends_.clear();
      return std::nullopt;
    }
    now_ = time;
    // At one instant, replies end before new requests are sent.
    if (time == next_end) {
      const Dispatch dispatch = ends_.extract(ends_.begin()).mapped();
      client_.finished(dispatch, now_, overflows_ && overflows_(dispatch));
    } else if (auto dispatch = client_.act()) {
      ends_.emplace(now_ + latency_(*dispatch), *dispatch);
      return dispatch;
    }
  }
}

}  // namespace replay
