#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "schedule/virtual_client.hpp"

namespace replay {

/// Drives a scheduler on virtual time, against a server whose latencies are given.
class VirtualRun {
 public:
  /// How long a request takes, in which it is silent.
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
