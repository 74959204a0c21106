#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "serving/engines/stepped.hpp"
#include "serving/router.hpp"

namespace replay::serving {

/// Pools of workers, each behind a router. A driver gives it requests and tells it how far time has
/// come. Under disaggregation the first pool decodes and the last one prefills for it: that part is
/// in disaggregation.cpp.
class Cluster {
 public:
  /// `deployment` has passed `check_deployment`. Its workers, but for those that only prefill, are
  /// one pool unless `pool_sizes` divide them.
  Cluster(const Deployment& deployment, const StepTime& step_time,
          std::vector<uint32_t> pool_sizes = {}, Rivals rivals = {});
  explicit Cluster(const FixedServer& server);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster() = default;

  /// No event is left before `now`. Throws an Error if the request could never fit into a pool.
  void submit(Request& request, Nanos now);
  /// Aborts a request that has not ended, and frees its pages. No event is left before `now`.
  void cancel(Request& request, Nanos now);

  /// Nanos::max() if it is idle.
  [[nodiscard]] Nanos next_event() const {
    return events_.empty() ? Nanos::max() : events_.front().time;
  }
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
  /// Brings the counts, the gauges and the running requests up to `now`. No event is left before
  /// it.
  void count_until(Nanos now);

  [[nodiscard]] const Counts& counts() const { return shared_.counts; }
  /// Of the workers that only prefill for `Leg::prefill`, of the others for `Leg::decode`, or of
  /// all.
  [[nodiscard]] Gauges gauges(Leg role = Leg::whole) const;
  [[nodiscard]] const Deployment& deployment() const { return shared_.deployment; }

 private:
  /// Of events at the same time, arrivals come first and the ends of steps last, so that a step
  /// takes in all that is there when it begins. Steps then go by worker, and the others in the
  /// order in which they were queued.
  struct Event {
    enum class Kind : uint8_t { arrival, transfer_end, step_end };

    Nanos time{};
    Kind kind = Kind::arrival;
    uint64_t order = 0;          // For a step, its worker.
    Request* request = nullptr;  // For the others.

    bool operator>(const Event& other) const;
  };
  struct WorkerPool {
    uint32_t first_worker = 0;
    Fleet fleet;
    std::unique_ptr<Router> router;
  };
  /// A disaggregated request, until its KV cache is at the decode worker.
  struct Handover {
    Request* request = nullptr;
    Request prefill;
    bool has_decode_worker = false;
    uint32_t tokens_sent = 0;  // With those that the decode worker had cached.
  };

  void add_pool(uint32_t first_worker, uint32_t size, RouterKind router);
  /// Chooses a worker of the request's pool.
  void route(Request& request);
  void unroute(const Request& request);
  void queue_event(Event::Kind kind, Nanos time, Request& request);
  void deliver(Request& request, Nanos now);
  /// Takes a request that was routed away from its worker, or from its way there.
  void withdraw(Request& request, Nanos now);
  /// No sooner than this can the event, or the steps that follow it, change what any other does.
  [[nodiscard]] Nanos earliest_change(const Event& event) const;
  void end_step(uint32_t worker, Nanos now, Nanos quiet_until);
  void set_alarm(uint32_t worker, Nanos time);
  void plan(uint32_t worker, Nanos now);
  void read_notices(Nanos now);
  /// Of a whole request or a prefill leg that has its first token.
  [[nodiscard]] StageTimes stages_until_prefilled(const Request& request) const;

  // In disaggregation.cpp.
  void submit_to_pools(Request& request, Nanos arrival);
  [[nodiscard]] bool is_prefilled_locally(const Request& request) const;
  /// For a notice of a prefill leg, or of a decode leg that has room.
  void advance_handover(const Notice& notice, Nanos now);
  /// Puts the prompt up to `tokens` on the link, and returns when it will have arrived.
  Nanos send(Handover& handover, uint32_t tokens, Nanos now);
  void end_transfer(Request& request, Nanos now);

  Shared shared_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<uint32_t> in_flight_;  // By worker.
  std::vector<WorkerPool> pools_;
  std::vector<Event> events_;  // A heap, with the next one first.
  uint64_t events_queued_ = 0;
  std::vector<Nanos> wake_times_;  // By worker. An event for another time no longer holds.
  std::vector<Request*> ended_;
  std::unordered_map<uint64_t, Handover> handovers_;  // By id.
  Nanos link_free_{};                                 // Transfers take turns.
};

}  // namespace replay::serving
