#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/units.hpp"
#include "serving/block_pool.hpp"
#include "serving/model.hpp"
#include "trace/tenant.hpp"

namespace replay::serving {

/// One request on its way through a cluster. Its driver owns it, and keeps it in place until it has
/// ended or is cancelled.
struct Request {
  // What the driver gives.
  uint64_t id = 0;  // Unique in its cluster.
  Tokens tokens;
  uint32_t prompt_tokens = 0;  // With the template's.
  uint32_t output_tokens = 0;
  std::optional<uint64_t> session;
  Tenant tenant;
  uint32_t pool = 0;  // Of workers.
  bool keeps_token_times = false;
  // Where a recorded run is played again, what the real servers did.
  std::optional<uint32_t> known_worker;
  std::optional<uint32_t> known_hit;

  // What becomes of it.
  uint32_t worker = 0;    // Numbered through all pools.
  bool is_empty = false;  // It was to have no output, so its one token is the end of sequence.
  /// As of its first admission, which is what engines report.
  std::optional<uint32_t> cached_tokens;
  uint32_t prefill_rounds = 0;  // Steps before a token, also those after a preemption.
  uint32_t generated = 0;
  Nanos first_token{};
  Nanos last_token{};
  std::vector<Nanos> token_times;

  // The worker's own state.
  Nanos queued{};
  Nanos loaded{};  // When its hit in host memory is on the GPU.
  uint32_t computed = 0;
  bool is_decoding = false;
  Hold hold;

  [[nodiscard]] uint32_t known_tokens() const { return prompt_tokens + generated; }
  [[nodiscard]] uint32_t tokens_to_compute() const { return known_tokens() - computed; }
  [[nodiscard]] bool has_ended() const { return generated == output_tokens; }
};

/// A histogram of the times from a request's arrival to its first admission.
struct QueueTimes {
  static constexpr std::array bounds{0.001, 0.003, 0.01, 0.03, 0.1,  0.3,
                                     1.0,   3.0,   10.0, 30.0, 100.0};

  std::array<uint64_t, bounds.size()> within{};  // Cumulative.
  uint64_t count = 0;
  double seconds = 0;

  void add(Nanos wait) {
    ++count;
    seconds += to_seconds(wait);
    for (size_t i = 0; i < bounds.size(); ++i)
      within.at(i) += to_seconds(wait) <= bounds.at(i) ? 1U : 0U;
  }
};

/// What the workers of a cluster have done so far, all together.
struct Counts {
  uint64_t prompt_tokens = 0;
  uint64_t gpu_hit_tokens = 0;
  uint64_t cpu_hit_tokens = 0;
  uint64_t disk_hit_tokens = 0;
  uint64_t output_tokens = 0;
  uint64_t preemptions = 0;
  uint64_t loaded_back_tokens = 0;  // Also after a preemption.
  QueueTimes queue_times;
  Reach reach;
  double context_read = 0;  // The sum, over output tokens, of the context of their steps.
};

/// What a waiting request would not have to compute.
struct Hit {
  BlockPool::Match on_gpu;
  uint32_t from_host = 0;  // Tokens.
  uint32_t tokens = 0;     // In all.
};

/// A cluster at one moment.
struct Gauges {
  uint64_t running = 0;
  uint64_t waiting = 0;
  double kv_usage = 0;  // Of the fullest worker, without what is only cached.
  uint64_t host_used_tokens = 0;
  uint64_t evicted_tokens = 0;  // From the GPUs, so far.
};

/// One replica of a model. The kinds of worker are in engines/.
class Worker {
 public:
  virtual ~Worker() = default;

  virtual void receive(Request& request) = 0;
  /// Forgets a request whose client has left, whether it waits or runs.
  virtual void remove(Request& request) = 0;
  /// Starts what it can, and returns when to call `wake`: Nanos::max() if it is idle.
  virtual Nanos plan(Nanos now) = 0;
  /// Appends the requests that got their first token or their last.
  virtual void wake(Nanos now, std::vector<Request*>& notable) = 0;
  /// While it is, a new request must wait for `wake` before `plan` is called again.
  [[nodiscard]] virtual bool is_in_step() const = 0;

  /// When a request's `count`th token was made or will be, if that is known yet.
  [[nodiscard]] virtual std::optional<Nanos> token_time(const Request& request,
                                                        uint32_t count) const = 0;
  /// For routers.
  [[nodiscard]] virtual Hit look_up(const Request& request) const = 0;
  /// Counts the work up to `now` that has had no event of its own.
  virtual void count_until(Nanos /*now*/) {}
  virtual void add_to(Gauges& gauges) const = 0;
};

std::unique_ptr<Worker> make_fixed_worker(const FixedServer& server, Counts& counts);

}  // namespace replay::serving
