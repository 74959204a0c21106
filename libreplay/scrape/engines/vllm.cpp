#include "scrape/engine.hpp"

namespace replay {
namespace {

/// Three families count hits, each at its own moment, so the finest one is used alone.
HitCounts count_vllm_hits(const Counters& counters) {
  const Amounts queries =
      counters.amounts({"vllm:prefix_cache_queries", "vllm:gpu_prefix_cache_queries"});

  constexpr std::string_view by_tier = "vllm:prompt_tokens_cached_by_source";
  const Amounts cached = counters.amounts({by_tier}, {"source"});
  if (!cached.empty() && is_within(cached, queries)) {
    const auto is_external = [](std::string_view source) {
      return source != "device" && source != "host" && source != "cpu" && source != "disk";
    };
    return {.prompt = queries,
            .gpu = counters.part(by_tier, "source", {"device"}),
            .cpu = counters.part(by_tier, "source", {"host", "cpu"}),
            .disk = counters.part(by_tier, "source", {"disk"}),
            .external = counters.amounts({by_tier}, {"source", is_external})};
  }

  constexpr std::string_view by_source = "vllm:prompt_tokens_by_source";
  if (const Amounts prompt = counters.amounts({by_source}, {"source"}); !prompt.empty()) {
    return {.prompt = prompt,
            .gpu = counters.part(by_source, "source", {"local_cache_hit"}),
            .external = counters.part(by_source, "source", {"external_kv_transfer"})};
  }

  // A connector is asked only for what the GPU missed, so its hits are over the GPU's queries too.
  const Amounts local = counters.amounts({"vllm:prefix_cache_hits", "vllm:gpu_prefix_cache_hits"});
  const Amounts external = counters.amounts({"vllm:external_prefix_cache_hits"});
  return {.prompt = queries,
          .gpu = local,
          .external = external.empty() ? std::nullopt : std::optional(external),
          .absent = local.size() < queries.size() || total_of(queries) == 0
                        ? "vLLM counted no cache lookups; start it with --enable-prefix-caching"
                        : ""};
}

}  // namespace

const Engine& vllm_engine() {
  static const Engine engine{
      .name = "vLLM",
      .owns = [](std::string_view name) { return name.starts_with("vllm_"); },
      .count_hits = count_vllm_hits,
      .prompt_tokens = {"vllm:prompt_tokens"},
      .output_tokens = {"vllm:generation_tokens"},
      .preemptions = {"vllm:num_preemptions"},
      .draft_rounds = {"vllm:spec_decode_num_drafts"},
      .accepted_tokens = {"vllm:spec_decode_num_accepted_tokens"},
      .kv_usage = {"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"},
      .running = {"vllm:num_requests_running"},
      .waiting = {"vllm:num_requests_waiting"},
      .queue_seconds = "vllm:request_queue_time_seconds",
  };
  return engine;
}

}  // namespace replay
