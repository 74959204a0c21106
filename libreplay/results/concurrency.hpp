#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "math/distribution.hpp"
#include "results/run_data.hpp"

namespace replay {

/// The number of requests in flight, as a function of time.
class Concurrency {
 public:
  explicit Concurrency(Records records);

  /// Weighted by time, with idle time as 0. A percentile is the lowest level that was not exceeded
  /// for that share of the time. Nothing for an empty window.
  [[nodiscard]] std::optional<Distribution> over(Span window) const;

 private:
  struct Step {
    Nanos time;
    int64_t level;  // From `time` on.
  };
  std::vector<Step> steps_;
};

}  // namespace replay
