#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "scrape/engine.hpp"

namespace replay {
namespace {

/// SGLang names a storage after its class. "storage_file" is in the dry runs of our first release.
bool is_disk_storage(std::string_view source) {
  return source == "storage_HiCacheFile" || source == "storage_file";
}

bool is_remote_storage(std::string_view source) {
  constexpr std::array stores{"mooncake", "hf3fs", "aibrix", "eic", "simm", "kvcc"};
  const auto is_named = [name = lower_case(source)](const char* store) {
    return contains(name, store);
  };
  return source.starts_with("storage_") && std::ranges::any_of(stores, is_named);
}

/// A source's series appears at its first hit, so one that is not there had none. The two counters
/// have different labels, and are compared by endpoint.
HitCounts count_sglang_hits(const Counters& counters) {
  constexpr std::string_view cached = "sglang:cached_tokens";
  constexpr std::string_view label = "cache_source";
  const auto hits_where = [&](bool (*wanted)(std::string_view)) {
    return counters.amounts({cached}, {label, wanted, true});
  };
  return {.prompt = counters.amounts({"sglang:prompt_tokens"}, {.by_endpoint = true}),
          .gpu = counters.part(cached, label, {"device"}, true),
          .cpu = counters.part(cached, label, {"host"}, true),
          .disk = hits_where(is_disk_storage),
          .external = hits_where(is_remote_storage),
          .storage = hits_where([](std::string_view source) {
            return source.starts_with("storage") && !is_disk_storage(source) &&
                   !is_remote_storage(source);
          }),
          // "total" is for requests with no split, and is not a sum of the others.
          .unsplit = hits_where([](std::string_view source) {
            return source != "device" && source != "host" && !source.starts_with("storage");
          })};
}

}  // namespace

const EngineMetrics& sglang_engine() {
  static const EngineMetrics engine{
      .name = "SGLang",
      .owns = [](std::string_view name) { return name.starts_with("sglang_"); },
      .count_hits = count_sglang_hits,
      .output_tokens = {"sglang:generation_tokens"},
      .preemptions = {"sglang:num_retracted_requests"},
      // The eviction counters often have no rank label, so they may be too high by a factor of
      // the number of tensor-parallel ranks.
      .evicted_tokens = {"sglang:evicted_tokens"},
      .loaded_back_tokens = {"sglang:load_back_tokens"},
      .eviction_seconds = {"sglang:eviction_duration_seconds_sum"},
      .load_back_seconds = {"sglang:load_back_duration_seconds_sum"},
      .kv_usage = {"sglang:token_usage"},
      .host_used_tokens = {"sglang:hicache_host_used_tokens"},
      .host_total_tokens = {"sglang:hicache_host_total_tokens"},
      .running = {"sglang:num_running_reqs"},
      .waiting = {"sglang:num_queue_reqs"},
      .acceptance_length = {"sglang:spec_accept_length"},
      .awaiting_decode_worker = {"sglang:num_prefill_bootstrap_queue_reqs",
                                 "sglang:num_prefill_prealloc_queue_reqs"},
      .awaiting_room = {"sglang:num_decode_prealloc_queue_reqs"},
      .preallocated = {"sglang:num_decode_transfer_queue_reqs"},
      .sending = {"sglang:num_prefill_inflight_queue_reqs"},
      .queue_seconds = "sglang:queue_time_seconds",
  };
  return engine;
}

}  // namespace replay
