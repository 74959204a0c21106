#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <queue>
#include <utility>
#include <vector>

#include "serving/router.hpp"

namespace replay::serving {

/// Pools of workers, each behind a router. A driver gives it requests and tells it how far time has
/// come.
class Cluster {
 public:
  /// `deployment` has passed `check_deployment`. Its workers are one pool, unless `pool_sizes`
  /// divide them.
  Cluster(const Deployment& deployment, const StepTime& step_time,
          std::vector<uint32_t> pool_sizes = {});
  explicit Cluster(const FixedServer& server);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster() = default;

  /// No event is left before `now`. Throws an Error if the request could never fit into a pool.
  void submit(Request& request, Nanos now);
  /// Aborts a request that has not ended, and frees its pages.
  void cancel(Request& request);

  /// Nanos::max() if it is idle.
  [[nodiscard]] Nanos next_event() const;
  /// When a request that has not ended may next get a token, or before.
  [[nodiscard]] Nanos next_event_for(const Request& request) const;
  /// When a request's `count`th token was made or will be, if that is known yet. The request has
  /// `keeps_token_times`.
  [[nodiscard]] std::optional<Nanos> token_time(const Request& request, uint32_t count) const {
    return workers_[request.worker]->token_time(request, count);
  }
  /// Goes through the events up to `limit`, but stops after one at which requests end. Returns
  /// those, which the driver may then destroy.
  const std::vector<Request*>& run_until(Nanos limit);
  /// Brings `counts` and `gauges` from the last event up to `now`. No event is left before it.
  void count_until(Nanos now);

  [[nodiscard]] Nanos last_step_end() const { return last_step_end_; }
  [[nodiscard]] const Counts& counts() const { return counts_; }
  [[nodiscard]] Gauges gauges() const;
  [[nodiscard]] const Deployment& deployment() const { return deployment_; }

 private:
  using Alarm = std::pair<Nanos, uint32_t>;  // And its worker.
  struct WorkerPool {
    uint32_t first_worker = 0;
    Fleet fleet;
    std::unique_ptr<Router> router;
  };

  /// Of the workers after those of the pools so far.
  void add_pool(uint32_t size);
  void plan(uint32_t worker, Nanos now);
  void wake(uint32_t worker, Nanos now);
  void forget(const Request& request);

  const Deployment deployment_;
  const StepTime step_time_{};
  Counts counts_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<uint32_t> in_flight_;  // By worker.
  std::vector<WorkerPool> pools_;
  std::deque<std::pair<Nanos, Request*>> arrivals_;  // On their way to a queue.
  std::priority_queue<Alarm, std::vector<Alarm>, std::greater<>> alarms_;
  std::vector<Nanos> wake_times_;  // By worker. An alarm for another time no longer holds.
  Nanos last_step_end_{};
  std::vector<Request*> notable_;
  std::vector<Request*> ended_;
};

}  // namespace replay::serving
