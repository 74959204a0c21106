#pragma once

#include <optional>
#include <vector>

#include "results/server/gauges.hpp"
#include "scrape/deployment.hpp"

namespace replay {

/// What the servers' own metrics say of a stretch of time. What they do not say is unset.
struct Pressure {
  std::optional<double> preemptions;
  std::optional<double> kv_peak;  // From 0 to 1, of the fullest worker.
  std::optional<double> most_waiting;

  /// Engines admit a request only if it fits, so a pool that is nearly full already makes a queue.
  [[nodiscard]] bool is_short_of_kv() const {
    return preemptions > 0.0 || (kv_peak >= 0.9 && most_waiting > 0.0);
  }
};

/// The mean queues of the busiest and of the idlest among the scraped workers.
struct WorkerQueues {
  double longest = 0;
  double shortest = 0;
};

/// Reads the gauges once, for any number of stretches.
class PressureReader {
 public:
  explicit PressureReader(const RunData& run);

  /// It takes in the scrape on either side.
  [[nodiscard]] Pressure over(Span span) const;
  /// Nothing unless several workers that take prompts were scraped during it.
  [[nodiscard]] std::optional<WorkerQueues> queues_over(Span span) const;

 private:
  Nanos interval_;
  Deployment deployment_;
  Readings kv_usage_;
  Readings waiting_;
  std::vector<Readings> waiting_by_worker_;
};

}  // namespace replay
