#include "schedule/virtual_run.hpp"

#include <algorithm>

namespace replay {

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
