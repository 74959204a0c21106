#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "schedule/scheduler.hpp"

namespace replay {

/// The sending half of a driver on virtual time: a client that is never late.
class VirtualClient {
 public:
  explicit VirtualClient(Scheduler& scheduler)
      : scheduler_(scheduler), next_timed_(scheduler.next_timed()) {}

  /// The time of its next send or alarm; Nanos::max() if it must wait for a reply. No request
  /// ends before `next_end`.
  Nanos next_time(Nanos next_end);
  /// Makes that send or alarm, once `next_time` has given a time that is not after `next_end`.
  /// Returns the request, if it sent one.
  std::optional<Dispatch> act();
  void finished(const Dispatch& dispatch, Nanos now, bool overflowed);

 private:
  void add_released();

  Scheduler& scheduler_;
  std::optional<Dispatch> next_timed_;
  std::multimap<Nanos, Dispatch> sends_;
  std::vector<Dispatch> released_;
};

/// Drives a scheduler on virtual time, against a server whose latencies are given.
class VirtualRun {
 public:
  /// How long a request takes. No token is reported to the scheduler meanwhile.
  using Latency = std::function<Nanos(const Dispatch&)>;

  /// Whether it fails with a context overflow.
  using Overflows = std::function<bool(const Dispatch&)>;

  VirtualRun(Scheduler& scheduler, Latency latency, Overflows overflows = {});

  /// Goes on to the next request that is sent, at its `send_time()`. Nothing once the run is over.
  std::optional<Dispatch> next();
  /// Once the run is over, when it ended.
  [[nodiscard]] Nanos now() const { return now_; }

 private:
  Scheduler& scheduler_;
  VirtualClient client_;
  Latency latency_;
  Overflows overflows_;
  std::multimap<Nanos, Dispatch> ends_;
  Nanos now_{};
};

}  // namespace replay
