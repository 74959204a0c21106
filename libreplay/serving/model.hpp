#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"
#include "base/units.hpp"
#include "cache/options.hpp"
/// A model of inference servers, step by step. It has no clock and does no I/O.
namespace replay::serving {

enum class EngineKind : uint8_t { vllm, sglang };
enum class RouterKind : uint8_t { round_robin, session, least_loaded, cache_aware, kv, random };
/// What vLLM's free blocks must cover for a waiting request to start.
BOOST_DEFINE_FIXED_ENUM_CLASS(Admission, uint8_t, chunk, prompt)
BOOST_DEFINE_FIXED_ENUM_CLASS(QueueOrder, uint8_t, fcfs, lpm, priority)

inline constexpr auto engine_names = std::to_array<std::string_view>({"vllm", "sglang"});
inline constexpr auto router_names = std::to_array<std::string_view>(
    {"round-robin", "session", "least-loaded", "cache-aware", "kv", "random"});

constexpr std::string_view name_of(RouterKind router) {
  return router_names.at(static_cast<size_t>(router));
}
constexpr std::string_view name_of(EngineKind engine) {
  return engine == EngineKind::vllm ? "vLLM" : "SGLang";
}

/// Identical workers behind a router, or a prefill and a decode pool of them. All sizes are those
/// of one worker.
struct Deployment {
  EngineKind engine = EngineKind::vllm;
  uint32_t workers = 1;  // Of all pools.
  RouterKind router = RouterKind::round_robin;
  uint64_t kv_tokens = 0;  // This and `page_size` are 0 while unknown.
  uint32_t page_size = 0;
  uint32_t batch_tokens = 8192;
  uint32_t max_running = 1024;
  uint64_t cpu_tokens = 0;
  uint64_t load_back_rate = 0;  // Tokens a second. 0 stands for ten times the rate of prefill.
  uint32_t template_tokens = 0;
  bool prefix_caching = true;
  bool async_scheduling = false;  // Each step is planned as the one before it begins.
  QueueOrder queue_order = QueueOrder::fcfs;
  uint32_t max_loras = 0;  // The adapters in one batch. 0 stands for the engine's default.
  // vLLM's.
  Admission admission = Admission::prompt;
  uint32_t long_prefill_tokens = 0;  // 0: no limit.
  // SGLang's.
  bool mixed_chunk = false;
  // Disaggregation. Both numbers of workers are 0 without it.
  uint32_t prefill_workers = 0;
  uint32_t decode_workers = 0;
  uint64_t prefill_kv_tokens = 0;  // 0 stands for `kv_tokens`.
  uint64_t transfer_rate = 0;      // Tokens a second. 0 if unknown: see `link_rate`.
  uint32_t local_prefill_tokens = 0;
  // Speculative decoding.
  double accept_length = 1;
  uint32_t draft_tokens = 0;  // 0: see `drafts`.

  uint32_t gpus_per_worker = 0;  // 0 while unknown.

  bool operator==(const Deployment&) const = default;

  /// Takes the engine's default for a page size that is unknown.
  void settle_page_size() {
    if (page_size == 0) page_size = engine == EngineKind::vllm ? 16 : 1;
  }
  [[nodiscard]] bool is_disaggregated() const { return prefill_workers > 0; }
  /// The most workers that a router chooses among.
  [[nodiscard]] uint32_t largest_pool() const {
    return std::max(prefill_workers, workers - prefill_workers);
  }
  [[nodiscard]] bool speculates() const { return accept_length > 1; }
  /// The tokens that a decode step verifies for each request. Unless that is given, half of them
  /// are taken to be accepted.
  [[nodiscard]] uint32_t drafts() const;
  /// vLLM keeps one block as a placeholder.
  [[nodiscard]] uint64_t pages_in(uint64_t pool_tokens) const {
    return (pool_tokens / page_size) - (engine == EngineKind::vllm ? 1 : 0);
  }
  [[nodiscard]] uint64_t prefill_pool_tokens() const {
    return is_disaggregated() && prefill_kv_tokens > 0 ? prefill_kv_tokens : kv_tokens;
  }
  /// The flag that sizes the smaller pool.
  [[nodiscard]] std::string_view pool_flag() const {
    return prefill_pool_tokens() < kv_tokens ? "--prefill-kv-tokens" : "--kv-tokens";
  }
  /// In SGLang the base model takes one of these places, and in vLLM it does not.
  [[nodiscard]] uint32_t adapter_places() const {
    if (max_loras > 0) return max_loras;
    return engine == EngineKind::vllm ? 1 : 8;
  }
  /// The most tokens of prompt and reply that one request can have.
  [[nodiscard]] uint64_t longest_request() const {
    return pages_in(std::min(kv_tokens, prefill_pool_tokens())) * page_size;
  }
};

/// What one step of an engine computes.
struct StepSize {
  int64_t tokens = 0;
  int64_t context_tokens = 0;  // That its requests had computed before.
  double attention_pairs = 0;  // Of a prefilled token and an earlier one.
  int64_t batch = 0;           // Its requests, and their draft tokens.
  int64_t prefills = 0;        // The requests that it prefills.
};

struct StepTime {
  double floor_ms = 0;
  double token_us = 0;
  double context_ns = 0;
  double attention_ns = 0;
  double delay_ms = 0;  // Of each request, before it reaches a worker's queue.
  double batch_ms = 0;
  double prefill_ms = 0;
  double transfer_ms = 0;  // Of each transfer, beside its time on the link.

  bool operator==(const StepTime&) const = default;

  /// max(floor + batch x (sqrt(the batch) - 1), token x tokens) + context x context tokens +
  /// attention x pairs, and prefill more if it prefills.
  [[nodiscard]] Nanos of(const StepSize& step) const {
    constexpr double longest_ns = 1e14;  // About a day, which keeps sums of steps from overflowing.
    const double least_ms =
        floor_ms + (batch_ms * (std::sqrt(std::max<int64_t>(step.batch, 1)) - 1));
    const double ns = std::max(least_ms * 1e6, token_us * 1e3 * static_cast<double>(step.tokens)) +
                      (context_ns * static_cast<double>(step.context_tokens)) +
                      (attention_ns * step.attention_pairs) +
                      (step.prefills > 0 ? prefill_ms * 1e6 : 0);
    return Nanos(static_cast<int64_t>(std::clamp(ns, 1.0, longest_ns)));
  }
  /// For a server that takes `factor` times as long over everything.
  [[nodiscard]] StepTime times(double factor) const;
};

/// The constants as one string, by which an edit of them is noticed.
std::string text_of(const StepTime& time);

/// KV tokens a second between the pools. A link of unknown speed is taken to move ten times what
/// the prefill workers can compute, so that it is never the limit.
double link_rate(const Deployment& deployment, const StepTime& time);

/// Other step times that reproduce a calibration about as well as the fitted one does. They differ
/// from it in the constants that were not identified.
struct Rivals {
  /// Which of them all, the fitted one included, gives each step its time.
  enum class Pick : uint8_t { fitted, slowest, fastest };

  std::vector<StepTime> times;
  Pick pick = Pick::fitted;
};

/// The largest that a run's requests and steps became.
struct Reach {
  uint32_t prompt_tokens = 0;
  uint32_t running = 0;
  uint64_t step_tokens = 0;
  uint64_t context_tokens = 0;
};

/// The runs, or the curve, that a step time was fitted to.
struct Calibration {
  std::string run;
  bool fits = true;  // If not, the step time only orders events, and gives no latencies.
  double error = 0;  // The worst among TTFT and ITL at p50 and p90.
  EngineKind engine = EngineKind::vllm;
  uint32_t workers = 1;
  RouterKind router = RouterKind::round_robin;
  uint64_t cpu_tokens = 0;
  bool had_whole_workers = true;  // Which both prefill and decode.
  bool had_pools = false;         // Of prefill and of decode workers.
  bool had_curve = false;         // Its error is then of means, and not of percentiles.
  double link_factor = 1;         // By which the fitted transfer rate may be too high, or too low.
  double accept_length = 1;
  Reach reach;
  uint64_t preemptions = 0;
  std::string fitted;  // The step time, as `text_of` gave it. Empty if it is not known.
  std::vector<std::string> unidentified;  // Keys of the step time, or transfer_rate.
  std::vector<std::string> notes;
};

struct Model {
  Deployment deployment;
  std::optional<StepTime> step_time;
  std::optional<Calibration> calibration;
  Rivals rivals;

  /// Whether a simulation's latencies mean anything.
  [[nodiscard]] bool has_times() const { return step_time && (!calibration || calibration->fits); }
  /// Whether the step time is no longer the one that was fitted.
  [[nodiscard]] bool is_edited() const {
    return calibration && !calibration->fitted.empty() && calibration->fitted != text_of(clock());
  }
  /// With no step time of its own, that of a server which is fast enough for most traces.
  [[nodiscard]] StepTime clock() const {
    return step_time.value_or(StepTime{.floor_ms = 5, .token_us = 5});
  }
  /// At the slow edge of what the calibration allows if `factor` is over 1, and otherwise at the
  /// fast edge. Everything then takes `factor` times as long on top of that.
  [[nodiscard]] Model at_edge(double factor) const;
};

/// A server whose times are given and not modelled: the stub without `--like`. Requests get one of
/// `max_running` places in order of arrival, and are then prefilled one at a time. They hold no
/// pages, so the cache is that of `analyze`, and no request is too long.
struct FixedServer {
  Nanos ttft{};  // From the end of the prefill.
  Nanos itl{};
  std::optional<uint32_t> prefill_rate;  // Uncached tokens a second.
  std::optional<uint32_t> max_running;
  /// The first tier stands for the GPU, the second for host memory, and the rest for disk.
  CacheOptions cache{.tiers = {{"gpu", 0}}};
  uint32_t page_size = 16;
};

/// Throws an Error, which names the flags, for settings with which no worker could run.
void check_deployment(const Deployment& deployment);

/// "3 workers", or "1 prefill and 2 decode workers".
std::string describe_workers(const Deployment& deployment);
/// "2 workers of vLLM behind the kv router, each with 65,536 KV tokens in pages of 16, ...".
std::string describe(const Deployment& deployment);

}  // namespace replay::serving
