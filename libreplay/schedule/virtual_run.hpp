#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "schedule/scheduler.hpp"

namespace replay {

/// Drives a scheduler on virtual time, as an exact client would.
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
  /// At one instant, replies end before new requests are sent.
  enum class Event : uint8_t { end, send };

  void add_sends(const std::vector<Dispatch>& dispatches);

  Scheduler& scheduler_;
  Latency latency_;
  Overflows overflows_;
  std::optional<Dispatch> next_timed_;
  std::multimap<std::pair<Nanos, Event>, Dispatch> events_;
  Nanos now_{};
};

}  // namespace replay
