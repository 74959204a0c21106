#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scrape/counters.hpp"

namespace replay {

/// An engine's prompt tokens and the hits among them. A tier that it does not tell apart is unset.
struct HitCounts {
  Amounts prompt;
  std::optional<Amounts> gpu, cpu, disk, external;
  Amounts storage;  // Hits that may be the disk's or external. If there are any, neither is known.
  Amounts unsplit;  // Hits of no known tier. If there are any, no tier's rate is known.
  std::string gap;  // Why the hits beyond the GPU's are not all known, if so.
  std::string absent;  // Why no hits are known, if so.
};

/// Shares of the prompt tokens, by the server's own counters.
struct ServerHits {
  std::optional<double> gpu, cpu, disk, external, overall;
  std::string reason;  // Why a share is unknown, if one is.
};

/// Whether in each of its domains `part` is a count, and at most `whole`.
bool is_within(const Amounts& part, const Amounts& whole);

/// Checks each domain, and then divides sums.
ServerHits hit_rates_of(const HitCounts& counts, std::optional<bool> kv_offload);

/// What one engine calls things. Each list has the newest name first, and is empty if it has none.
struct EngineMetrics {
  using Names = std::vector<std::string_view>;

  std::string_view name;
  /// Whether a canonical metric name is one of this engine's.
  bool (*owns)(std::string_view name) = nullptr;
  /// It repeats what its workers count, so it is read only if they are not.
  bool is_frontend = false;
  /// How long the engine may take to update its counters.
  Nanos publishing_delay = 3s;
  HitCounts (*count_hits)(const Counters&) = nullptr;

  // Counters.
  Names prompt_tokens;  // If `count_hits` does not have them.
  Names output_tokens, preemptions, evicted_tokens, loaded_back_tokens;
  Names eviction_seconds, load_back_seconds, draft_rounds, accepted_tokens;
  // Gauges.
  Names kv_usage, host_usage, host_used_tokens, host_total_tokens, running, waiting,
      acceptance_length;
  // Gauges of disaggregation. The first three are queues beside `waiting`.
  Names awaiting_decode_worker;  // At a prefill worker.
  Names awaiting_room;           // At a decode worker, as is the next.
  Names preallocated;            // They have its pages, and are yet to be prefilled or to arrive.
  Names sending;                 // At a prefill worker, and prefilled.
  Names waiting_by_reason;
  // A histogram.
  std::string_view queue_seconds;
};

// One file each, in engines/.
const EngineMetrics& atom_engine();
const EngineMetrics& vllm_router_engine();
const EngineMetrics& vllm_engine();
const EngineMetrics& sglang_engine();
const EngineMetrics& trtllm_engine();
const EngineMetrics& llamacpp_engine();
const EngineMetrics& dynamo_engine();
const EngineMetrics& simulation_engine();

/// By the names that an endpoint exports. Null if none is known.
const EngineMetrics* engine_of(const History& history);
/// "dynamo_frontend", or what DYN_METRICS_PREFIX has made of it.
std::string dynamo_prefix(const History& history);

/// The gauges whose sum is the requests that wait.
std::vector<Located> waiting_gauges(const EngineMetrics& engine, std::span<const History> histories,
                                    std::span<const size_t> sources);
/// The gauges whose sum is the requests that run or wait.
std::vector<Located> request_gauges(const EngineMetrics& engine, std::span<const History> histories,
                                    std::span<const size_t> sources);

}  // namespace replay
