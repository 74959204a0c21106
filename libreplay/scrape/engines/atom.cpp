#include <algorithm>

#include "scrape/engine.hpp"

namespace replay {
namespace {

/// atom:lmcache_loaded_tokens is transfer volume, and never stands in for the offload hits.
HitCounts count_atom_hits(const Counters& counters) {
  const auto read = [&](std::string_view name) {
    return counters.amounts({name}, {.one_spelling_only = true});
  };
  const Amounts full = read("atom:prefix_cache_full_tokens");
  const Amounts gpu = read("atom:prefix_cache_cached_tokens");
  const Amounts cpu = read("atom:prefix_cache_offload_tokens");
  const auto covers = [&](const Amounts& hits) {
    return std::ranges::all_of(full, [&](const auto& entry) { return hits.contains(entry.first); });
  };
  return {.prompt = full,
          .gpu = gpu,
          .cpu = cpu,
          .gap = covers(cpu) ? "" : "an endpoint lacks atom:prefix_cache_offload_tokens_total",
          .absent = covers(gpu) ? "" : "an endpoint lacks atom:prefix_cache_cached_tokens_total"};
}

}  // namespace

const EngineMetrics& atom_engine() {
  static const EngineMetrics engine{
      .name = "ATOM",
      .owns = [](std::string_view name) { return name.starts_with("atom_"); },
      .publishing_delay = 6s,  // It serves a snapshot that is renewed every 5 s.
      .count_hits = count_atom_hits,
      .prompt_tokens = {"atom:prompt_tokens"},
      .output_tokens = {"atom:generation_tokens"},
      .preemptions = {"atom:preemptions"},
      .draft_rounds = {"atom:mtp_decode_steps"},
      .accepted_tokens = {"atom:mtp_accepted_tokens"},
      .kv_usage = {"atom:kv_cache_usage_ratio"},
      .running = {"atom:requests_running"},
      .waiting = {"atom:requests_waiting"},
      .acceptance_length = {"atom:mtp_average_tokens_per_forward"},  // Since its start.
  };
  return engine;
}

}  // namespace replay
