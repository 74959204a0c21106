#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <queue>
#include <utility>
#include <vector>

#include "serving/router.hpp"

namespace replay::serving {

/// A cluster at one moment.
struct Gauges {
  uint64_t running = 0;
  uint64_t waiting = 0;
  double kv_usage = 0;  // Of the fullest worker, without what is only cached.
  uint64_t host_used_tokens = 0;
  uint64_t evicted_tokens = 0;  // From the GPUs, so far.
};

/// A router and its workers. A driver gives it requests and tells it how far time has come.
class Cluster {
 public:
  /// `deployment` has passed `check_deployment`.
  Cluster(const Deployment& deployment, const StepTime& step_time);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster() = default;

  /// No event is left before `now`. Throws an Error if the request could never fit into a pool.
  void submit(Request& request, Nanos now);
  /// For one that has not ended.
  void cancel(Request& request);

  /// Nanos::max() if it is idle.
  [[nodiscard]] Nanos next_event() const;
  /// When a request that has not ended may next get a token, or before.
  [[nodiscard]] Nanos next_event_for(const Request& request) const;
  /// Goes through the events up to `limit`, but stops after one at which requests end. Returns
  /// those, which the driver may then destroy.
  const std::vector<Request*>& run_until(Nanos limit);

  [[nodiscard]] Nanos last_step_end() const { return last_step_end_; }
  [[nodiscard]] const Counts& counts() const { return counts_; }
  [[nodiscard]] Gauges gauges() const;
  [[nodiscard]] const Deployment& deployment() const { return deployment_; }

 private:
  using Alarm = std::pair<Nanos, uint32_t>;  // And its worker.

  void begin_step(uint32_t worker, Nanos now);
  void wake(uint32_t worker, Nanos now);
  void forget(const Request& request);

  const Deployment deployment_;
  const StepTime step_time_;
  Counts counts_;
  Fleet fleet_;
  std::unique_ptr<Router> router_;
  std::deque<std::pair<Nanos, Request*>> arrivals_;  // On their way to a queue.
  std::priority_queue<Alarm, std::vector<Alarm>, std::greater<>> alarms_;
  std::vector<Nanos> wake_times_;  // By worker. An alarm for another time no longer holds.
  Nanos last_step_end_{};
  std::vector<Request*> notable_;
  std::vector<Request*> ended_;
};

}  // namespace replay::serving
