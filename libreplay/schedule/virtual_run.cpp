#include "schedule/virtual_run.hpp"

#include <algorithm>

namespace replay {

VirtualRun::VirtualRun(Scheduler& scheduler, Latency latency, Overflows overflows)
    : scheduler_(scheduler),
      latency_(std::move(latency)),
      overflows_(std::move(overflows)),
      next_timed_(scheduler.next_timed()) {}

std::optional<Dispatch> VirtualRun::next() {
  while (true) {
    if (scheduler_.has_sent_all()) next_timed_.reset();
    if (next_timed_ && (events_.empty() || next_timed_->due <= events_.begin()->first.first)) {
      add_sends({*next_timed_});
      next_timed_ = scheduler_.next_timed();
      continue;
    }
    while (!events_.empty() && events_.begin()->second.is_alarm && scheduler_.has_sent_all())
      events_.erase(events_.begin());
    if (events_.empty()) return std::nullopt;
    const auto [time, event] = events_.begin()->first;
    if (const Nanos deadline = scheduler_.deadline(); deadline < time) {
      now_ = std::max(now_, deadline);
      scheduler_.check_deadline(now_);
      events_.clear();
      return std::nullopt;
    }

    Dispatch dispatch = events_.extract(events_.begin()).mapped();
    const bool is_idle_step = dispatch.opens_slot() && scheduler_.has_sent_all();
    if (is_idle_step) continue;
    now_ = time;
    std::vector<Dispatch> released;
    if (event == Event::end) {
      scheduler_.finished(dispatch, now_, released, overflows_ && overflows_(dispatch));
      add_sends(released);
    } else if (dispatch.is_alarm) {
      scheduler_.wake(dispatch, now_, released);
      add_sends(released);
    } else if (scheduler_.admit(dispatch, now_)) {
      scheduler_.started(dispatch, now_, released);
      add_sends(released);
      events_.insert({{now_ + latency_(dispatch), Event::end}, dispatch});
      return dispatch;
    }
  }
}

void VirtualRun::add_sends(const std::vector<Dispatch>& dispatches) {
  for (const Dispatch& dispatch : dispatches)
    events_.insert({{dispatch.send_time(), Event::send}, dispatch});
}

}  // namespace replay
