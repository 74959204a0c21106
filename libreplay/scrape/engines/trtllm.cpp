#include "scrape/engine.hpp"

namespace replay {
namespace {

HitCounts count_trtllm_hits(const Counters& counters) {
  constexpr std::string_view by_tier = "trtllm_prompt_cache_hit_tokens";
  constexpr std::string_view prompt = "trtllm_prompt_tokens";
  if (!counters.amounts({by_tier}).empty()) {
    const auto tier = [&](std::string_view name) {
      return counters.part(by_tier, "cache_tier", {name}, true);
    };
    const auto is_other = [](std::string_view name) {
      return name != "gpu" && name != "host" && name != "disk";
    };
    return {.prompt = counters.amounts({prompt}, {.by_endpoint = true}),
            .gpu = tier("gpu"),
            .cpu = tier("host"),
            .disk = tier("disk"),
            .external = counters.amounts({by_tier}, {"cache_tier", is_other, true})};
  }
  // This counter spans all tiers, and appears only with the first hit.
  const Amounts cached = counters.amounts({"trtllm_prompt_cached_tokens"});
  const Amounts reused = counters.amounts({"trtllm_kv_cache_reused_blocks"});
  if (!cached.empty() || reused.empty())
    return {.prompt = counters.amounts({prompt}), .unsplit = cached};
  return {.prompt = reused + counters.amounts({"trtllm_kv_cache_missed_blocks"}),
          .unsplit = reused};
}

}  // namespace

const EngineMetrics& trtllm_engine() {
  static const EngineMetrics engine{
      .name = "TensorRT-LLM",
      .owns = [](std::string_view name) { return name.starts_with("trtllm_"); },
      .count_hits = count_trtllm_hits,
      .prompt_tokens = {"trtllm_prompt_tokens"},
      .output_tokens = {"trtllm_generation_tokens"},
      .kv_usage = {"trtllm_kv_cache_utilization"},
      .host_usage = {"trtllm_kv_cache_host_utilization"},
      .running = {"trtllm_num_requests_running"},
      .waiting = {"trtllm_num_requests_waiting"},
      .acceptance_length = {"trtllm_spec_decode_acceptance_length"},
      .queue_seconds = "trtllm_request_queue_time_seconds",
  };
  return engine;
}

}  // namespace replay
