#pragma once

#include <map>
#include <optional>
#include <vector>

#include "schedule/scheduler.hpp"

namespace replay {

/// The sending half of a driver on virtual time: a client that is never late.
class VirtualClient {
 public:
  explicit VirtualClient(Scheduler& scheduler)
      : scheduler_(scheduler), next_timed_(scheduler.next_timed()) {}

  /// When it next has something to do; Nanos::max() if only a reply can give it any. No request
  /// ends before `next_end`.
  Nanos next_time(Nanos next_end);
  /// Does that, once `next_time` has given a time that is not after `next_end`. Returns the
  /// request, if it sent one.
  std::optional<Dispatch> act();
  void finished(const Dispatch& dispatch, Nanos now, bool overflowed);

 private:
  void add_released();

  Scheduler& scheduler_;
  std::optional<Dispatch> next_timed_;
  std::multimap<Nanos, Dispatch> sends_;
  std::vector<Dispatch> released_;
};

}  // namespace replay
