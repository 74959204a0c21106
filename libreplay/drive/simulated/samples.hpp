#pragma once

#include <string>
#include <vector>

#include "scrape/prometheus.hpp"
#include "serving/cluster.hpp"

namespace replay {

/// A simulated cluster's counters and gauges over time, which stand for a run's scrapes.
class Samples {
 public:
  /// The first is the baseline.
  void take(const serving::Cluster& cluster, Nanos now);
  [[nodiscard]] Nanos next_time() const { return all_.back().time + interval_; }
  /// It doubles as the run goes on, so that there are never more than about 2,000.
  [[nodiscard]] Nanos interval() const { return interval_; }

  /// The lines of server_metrics.jsonl. Without times, it has only the counts of tokens and
  /// preemptions.
  [[nodiscard]] std::string scrape_log(const serving::Deployment& deployment, bool has_times) const;

 private:
  struct Moment {
    Nanos time{};
    serving::Counts counts;
    serving::Gauges gauges;  // Of the workers that decode.
    serving::Gauges of_prefill;
  };

  /// Under the names that scrape/engines/simulation.cpp reads. All moments have the same series, so
  /// only the values change if `scrape` holds another.
  static void expose(const Moment& moment, const serving::Deployment& deployment, bool has_times,
                     Exposition& scrape);

  std::vector<Moment> all_;
  Nanos interval_ = 130ms;  // A round one would keep step with a trace's bursts.
};

}  // namespace replay
