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

/// The part of a request that a worker does. Under disaggregation, a copy of the request goes to a
/// prefill worker, and the request itself to a decode worker.
enum class Leg : uint8_t { whole, prefill, decode };

/// Where the KV cache of a decode leg is, until the leg runs.
enum class Kv : uint8_t { elsewhere, arrived, swapped_out };

/// Where a request's time went before its first token, but for the decode queue, which is the rest.
struct StageTimes {
  Nanos prefill_queue{};
  Nanos prefill{};
  Nanos transfer{};
};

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
  // Workers are numbered through all pools, those that only prefill first.
  uint32_t worker = 0;
  std::optional<uint32_t> prefill_worker;  // If another worker prefills it.
  bool is_empty = false;  // It was to have no output, so its one token is the end of sequence.
  /// As of its first admission, which is what engines report.
  std::optional<uint32_t> cached_tokens;
  uint32_t prefill_rounds = 0;  // Steps before a token, also those after a preemption.
  uint32_t generated = 0;
  Nanos first_token{};
  Nanos last_token{};
  std::vector<Nanos> token_times;  // Tokens of one speculative step have the same.
  StageTimes stages;

  // The cluster's and the worker's own state.
  Leg leg = Leg::whole;
  Kv kv = Kv::elsewhere;
  Nanos queued{};
  Nanos admitted{};   // For the first time.
  double credit = 0;  // The fraction of a token that speculation has earned it.
  Nanos loaded{};     // When its hit in host memory is on the GPU.
  uint32_t computed = 0;
  bool is_decoding = false;
  Hold hold;

  [[nodiscard]] uint32_t known_tokens() const { return prompt_tokens + generated; }
  [[nodiscard]] uint32_t tokens_to_compute() const { return known_tokens() - computed; }
  [[nodiscard]] bool has_ended() const { return generated == output_tokens; }
};

/// What a worker has to tell its cluster.
struct Notice {
  enum class Kind : uint8_t {
    first_token,
    end,
    has_room,       // A decode leg has got the pages for its KV cache.
    chunk_is_done,  // Of a prefill leg, but not its last.
  };

  Kind kind = Kind::end;
  Request* request = nullptr;
};
using Notices = std::vector<Notice>;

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

/// What the workers of a cluster have done so far, all together. Each prompt and each hit counts
/// once, at the worker that prefills it.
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
  Nanos last_step_end{};
  // Of decode legs.
  uint64_t handed_over_tokens = 0;
  QueueTimes decode_queue_times;
  // Under speculation: decode steps of a request, and the tokens that they gained beyond one.
  uint64_t draft_rounds = 0;
  uint64_t accepted_tokens = 0;
  // All steps together, by the fitted step time and by the slowest and the fastest of its rivals.
  double fitted_seconds = 0;
  double slowest_seconds = 0;
  double fastest_seconds = 0;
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
  uint64_t awaiting_room = 0;  // SGLang's decode legs, before they have pages.
  uint64_t receiving = 0;      // Decode legs that have pages, and await their KV cache.
  uint64_t pinned = 0;         // Prefill legs that have ended, and whose KV cache is yet to leave.
  double kv_usage = 0;         // Of the fullest worker, without what is only cached.
  uint64_t host_used_tokens = 0;
  uint64_t evicted_tokens = 0;  // From the GPUs, so far.
};

/// One replica of a model. The kinds of worker are in engines/.
class Worker {
 public:
  virtual ~Worker() = default;

  /// A decode leg comes again when its KV cache has arrived.
  virtual void receive(Request& request) = 0;
  /// Forgets a request at whatever stage it is, and frees its pages.
  virtual void remove(Request& request) = 0;
  /// Starts what it can, and returns when to call `wake`: Nanos::max() if it is idle.
  virtual Nanos plan(Nanos now) = 0;
  virtual void wake(Nanos now) = 0;
  /// A short cut for `wake` and `plan`, if the step that ends `now` and the next are plain decode
  /// steps of the same requests. It goes on with such steps as far as they end by `until`, and
  /// returns when to call `wake`. Requests show those tokens only after `count_until`.
  virtual std::optional<Nanos> repeat_step(Nanos /*now*/, Nanos /*until*/) { return std::nullopt; }
  /// For at least this long after its step ends, it will only repeat that step, if it is left
  /// alone.
  [[nodiscard]] virtual Nanos time_of_repeats() const { return 0ns; }
  /// While it is, a new request must wait for `wake` before `plan` is called again.
  [[nodiscard]] virtual bool is_in_step() const = 0;

  /// When a request's `count`th token was made or will be, if that is known yet.
  [[nodiscard]] virtual std::optional<Nanos> token_time(const Request& request, uint32_t count) = 0;
  /// For routers.
  [[nodiscard]] virtual Hit look_up(const Request& request) = 0;
  /// Counts the work up to `now` that has had no event of its own.
  virtual void count_until(Nanos now) = 0;
  virtual void add_to(Gauges& gauges) = 0;
};

std::unique_ptr<Worker> make_fixed_worker(const FixedServer& server, Counts& counts,
                                          Notices& notices);

}  // namespace replay::serving
