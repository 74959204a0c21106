#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/units.hpp"
#include "scrape/engine.hpp"

namespace replay {
namespace {

Amounts cache_queries(const Counters& counters) {
  return counters.amounts({"vllm:prefix_cache_queries", "vllm:gpu_prefix_cache_queries"});
}

/// vLLM looks up a waiting request at each attempt to schedule it, and many versions count each
/// time, hits included. Returns why the counts are then of no use, or "". The prompt tokens are
/// counted later than the queries, so only a whole run can show it.
std::string doubt_about_queries(const Counters& counters) {
  const Counters whole = counters.whole_run();
  const double queries = total_of(cache_queries(whole));
  const auto prompt = whole.total({"vllm:prompt_tokens"});
  if (!prompt || std::isnan(queries) || queries <= 1.02 * *prompt) return "";
  return fmt::format(
      "it counted lookups of {} tokens for prompts of {}, as it counts a request again at each "
      "attempt to schedule it",
      format_count(static_cast<uint64_t>(queries)), format_count(static_cast<uint64_t>(*prompt)));
}

bool caching_is_off(const Counters& counters) {
  const std::vector<Located> configs =
      find_series(counters.histories, counters.sources, {"vllm:cache_config_info"});
  return !configs.empty() && std::ranges::all_of(configs, [](const Located& config) {
    return config.series->label("enable_prefix_caching") == "False";
  });
}

/// Three families count hits, each at its own moment, so the finest one that is right is used
/// alone.
HitCounts count_vllm_hits(const Counters& counters) {
  const Amounts queries = cache_queries(counters);
  const std::string doubt = doubt_about_queries(counters);
  constexpr std::string_view by_tier = "vllm:prompt_tokens_cached_by_source";
  const Amounts cached = counters.amounts({by_tier}, {"source"});
  if (doubt.empty() && !cached.empty() && total_of(queries) > 0 && is_within(cached, queries)) {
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

  if (!doubt.empty()) return {.absent = doubt};

  // A connector is asked only for what the GPU missed, so its hits are over the GPU's queries too.
  const Amounts local = counters.amounts({"vllm:prefix_cache_hits", "vllm:gpu_prefix_cache_hits"});
  HitCounts counts{.prompt = queries, .gpu = local};
  if (const Amounts external = counters.amounts({"vllm:external_prefix_cache_hits"});
      !external.empty())
    counts.external = external;
  if (caching_is_off(counters)) {
    counts.prompt = counters.amounts({"vllm:prompt_tokens"});
    counts.gpu = Amounts();
  } else if (local.size() < queries.size() || total_of(queries) == 0) {
    counts.absent = "vLLM counted no cache lookups; start it with --enable-prefix-caching";
  }
  return counts;
}

}  // namespace

const EngineMetrics& vllm_engine() {
  static const EngineMetrics engine{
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
      .waiting_by_reason = {"vllm:num_requests_waiting_by_reason"},
      .queue_seconds = "vllm:request_queue_time_seconds",
  };
  return engine;
}

}  // namespace replay
