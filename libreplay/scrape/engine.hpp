#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "scrape/hits.hpp"

namespace replay {

/// What one engine calls things. Each list has the newest name first, and is empty if it has none.
struct Engine {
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
  std::vector<Names> other_queues;  // Requests in these wait too.
  // A histogram.
  std::string_view queue_seconds;
};

// One file each, in engines/.
const Engine& atom_engine();
const Engine& vllm_router_engine();
const Engine& vllm_engine();
const Engine& sglang_engine();
const Engine& trtllm_engine();
const Engine& llamacpp_engine();
const Engine& dynamo_engine();
const Engine& simulation_engine();

/// By the names that an endpoint exports. Null if none is known.
const Engine* engine_of(const History& history);
/// "dynamo_frontend", or what DYN_METRICS_PREFIX has made of it.
std::string dynamo_prefix(const History& history);

/// The gauges whose sum is the requests that wait.
std::vector<Located> waiting_gauges(const Engine& engine, std::span<const History> histories,
                                    std::span<const size_t> sources);
/// The gauges whose sum is the requests that run or wait.
std::vector<Located> request_gauges(const Engine& engine, std::span<const History> histories,
                                    std::span<const size_t> sources);

}  // namespace replay
