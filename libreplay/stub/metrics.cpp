#include "stub/metrics.hpp"

#include <array>
#include <map>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

using serving::Leg;

/// Keeps the samples of each metric together, whichever pool they are of.
struct ExpositionWriter {
  std::string_view prefix;
  std::string labels;  // Of every sample.
  std::vector<std::string> families;
  std::map<std::string, size_t, std::less<>> places;
  size_t current = 0;

  void declare(std::string_view name, std::string_view type) {
    const auto [place, is_new] = places.emplace(name, families.size());
    if (is_new) families.push_back(fmt::format("# TYPE {}:{} {}\n", prefix, name, type));
    current = place->second;
  }
  void sample(std::string_view name, auto value, std::string_view label = "",
              std::string_view label_value = "") {
    families[current] +=
        fmt::format("{}:{}{{{}{}}} {}\n", prefix, name, labels,
                    label.empty() ? "" : fmt::format(",{}=\"{}\"", label, label_value), value);
  }
  void single(std::string_view name, auto value) {
    declare(name, name.ends_with("_total") ? "counter" : "gauge");
    sample(name, value);
  }
};

/// The workers of one role, with what they would count.
struct PoolView {
  const serving::Deployment& deployment;
  Leg role = Leg::whole;
  serving::Counts counts;
  serving::Gauges gauges;
  uint32_t workers = 0;
  uint64_t kv_tokens = 0;
  uint64_t transferred_tokens = 0;

  PoolView(const serving::Cluster& cluster, Leg leg)
      : deployment(cluster.deployment()),
        role(leg),
        counts(cluster.counts()),
        gauges(cluster.gauges(leg)),
        workers(leg == Leg::prefill ? deployment.prefill_workers
                                    : deployment.workers - deployment.prefill_workers),
        kv_tokens(leg == Leg::prefill ? deployment.prefill_pool_tokens() : deployment.kv_tokens) {
    if (role == Leg::prefill) {
      counts.output_tokens = counts.decode_queue_times.count;  // One a request.
      counts.preemptions = counts.draft_rounds = counts.accepted_tokens = 0;
    } else if (role == Leg::decode) {
      counts.prompt_tokens = transferred_tokens = counts.handed_over_tokens;
      counts.gpu_hit_tokens = counts.cpu_hit_tokens = counts.loaded_back_tokens = 0;
      counts.queue_times = counts.decode_queue_times;
    }
  }

  [[nodiscard]] std::array<uint64_t, 3> hits_by_tier() const {
    return {counts.gpu_hit_tokens, counts.cpu_hit_tokens, counts.disk_hit_tokens};
  }
};

void write_as_vllm(ExpositionWriter& out, const PoolView& pool, const StubOptions& options) {
  const serving::Counts& counts = pool.counts;
  const serving::Gauges& gauges = pool.gauges;
  const auto hits = pool.hits_by_tier();
  const uint64_t prompt_tokens = counts.prompt_tokens;
  const uint64_t external = hits[1] + hits[2] + pool.transferred_tokens;
  out.single("prefix_cache_queries_total", prompt_tokens);
  out.single("prefix_cache_hits_total", hits[0]);
  out.single("external_prefix_cache_queries_total", prompt_tokens - hits[0]);
  out.single("external_prefix_cache_hits_total", external);
  out.declare("prompt_tokens_by_source_total", "counter");
  for (const auto& [source, tokens] :
       {std::pair("local_compute", prompt_tokens - hits[0] - external),
        std::pair("local_cache_hit", hits[0]), std::pair("external_kv_transfer", external)}) {
    out.sample("prompt_tokens_by_source_total", tokens, "source", source);
  }
  constexpr std::string_view by_source = "prompt_tokens_cached_by_source_total";
  out.declare(by_source, "counter");
  for (const auto& [source, tokens] : {std::pair("device", hits[0]),
                                       {"host", hits[1]},
                                       {"disk", hits[2]},
                                       {"p2p", pool.transferred_tokens},
                                       {"external_unspecified", 0}})
    out.sample(by_source, tokens, "source", source);
  out.single("kv_cache_usage_perc", gauges.kv_usage);
  out.single("num_requests_running", gauges.running);
  const uint64_t queued = gauges.waiting + gauges.awaiting_room;
  out.single("num_requests_waiting", queued + gauges.receiving);
  if (!options.like) return;
  if (pool.role == Leg::decode) {
    out.declare("num_requests_waiting_by_reason", "gauge");
    out.sample("num_requests_waiting_by_reason", queued, "reason", "capacity");
    out.sample("num_requests_waiting_by_reason", gauges.receiving, "reason", "deferred");
  }
  out.single("num_preemptions_total", counts.preemptions);
  if (pool.deployment.speculates()) {
    out.single("spec_decode_num_drafts_total", counts.draft_rounds);
    out.single("spec_decode_num_accepted_tokens_total", counts.accepted_tokens);
  }
  // As data-parallel engines do, each worker shows the blocks of all.
  const uint32_t page_size = pool.deployment.page_size;
  out.declare("cache_config_info", "gauge");
  const std::string labels = out.labels;
  out.labels += fmt::format(R"(,block_size="{}",num_gpu_blocks="{}",enable_prefix_caching="{}")",
                            page_size, pool.kv_tokens / page_size * pool.workers,
                            pool.deployment.prefix_caching ? "True" : "False");
  for (uint32_t worker = 0; worker < pool.workers; ++worker)
    out.sample("cache_config_info", 1, "engine", fmt::to_string(worker));
  out.labels = labels;
}

void write_as_sglang(ExpositionWriter& out, const PoolView& pool, const StubOptions& options) {
  const serving::Counts& counts = pool.counts;
  const serving::Deployment& deployment = pool.deployment;
  const serving::Gauges& gauges = pool.gauges;
  const auto hits = pool.hits_by_tier();
  constexpr std::array sources{"device", "host", "storage_HiCacheFile"};
  out.declare("cached_tokens_total", "counter");
  for (size_t i = 0; i < sources.size(); ++i) {
    if (hits.at(i) > 0)
      out.sample("cached_tokens_total", hits.at(i), "cache_source", sources.at(i));
  }
  out.single("token_usage", gauges.kv_usage);
  out.single("evicted_tokens_total", gauges.evicted_tokens);
  out.single("num_running_reqs", gauges.running);
  out.single("num_queue_reqs", gauges.waiting);
  if (pool.role == Leg::prefill) out.single("num_prefill_inflight_queue_reqs", gauges.pinned);
  if (pool.role == Leg::decode) {
    out.single("num_decode_prealloc_queue_reqs", gauges.awaiting_room);
    out.single("num_decode_transfer_queue_reqs", gauges.receiving);
  }
  if (counts.draft_rounds > 0) {
    out.single("spec_accept_length", 1 + (static_cast<double>(counts.accepted_tokens) /
                                          static_cast<double>(counts.draft_rounds)));
  }
  const auto of_each_worker = [&](std::string_view name, uint64_t value) {
    out.declare(name, "gauge");
    for (uint32_t worker = 0; worker < pool.workers; ++worker)
      out.sample(name, value, "dp_rank", fmt::to_string(worker));
  };
  if (options.like) {
    out.single("num_retracted_requests_total", counts.preemptions);
    of_each_worker("max_total_num_tokens", pool.kv_tokens);
    of_each_worker("page_size", deployment.page_size);
  }
  if (deployment.cpu_tokens == 0) return;
  out.single("load_back_tokens_total", counts.loaded_back_tokens);
  out.single("hicache_host_used_tokens", gauges.host_used_tokens);
  if (options.like) {
    of_each_worker("hicache_host_total_tokens", deployment.cpu_tokens);
  } else {
    out.single("hicache_host_total_tokens", deployment.cpu_tokens);
  }
}

void write_pool(ExpositionWriter& out, const PoolView& pool, const StubOptions& options) {
  const bool sglang = options.sglang_metrics;
  std::string model = printable(options.model);
  replace_all(model, "\\", "\\\\");
  replace_all(model, "\"", "\\\"");
  out.labels = fmt::format(R"(model_name="{}")", model);
  // vLLM states no role itself. Dynamo adds this label to its metrics.
  if (pool.role != Leg::whole) {
    out.labels += fmt::format(R"(,{}="{}")", sglang ? "engine_type" : "dynamo_component",
                              pool.role == Leg::prefill ? "prefill" : "decode");
  }
  out.single("prompt_tokens_total", pool.counts.prompt_tokens);
  out.single("generation_tokens_total", pool.counts.output_tokens);
  (sglang ? write_as_sglang : write_as_vllm)(out, pool, options);
  const std::string queue = sglang ? "queue_time_seconds" : "request_queue_time_seconds";
  const serving::QueueTimes& times = pool.counts.queue_times;
  out.declare(queue, "histogram");
  for (size_t i = 0; i < times.within.size(); ++i) {
    out.sample(queue + "_bucket", times.within.at(i), "le",
               fmt::to_string(serving::QueueTimes::bounds.at(i)));
  }
  out.sample(queue + "_bucket", times.count, "le", "+Inf");
  out.sample(queue + "_sum", times.seconds);
  out.sample(queue + "_count", times.count);
}

}  // namespace

std::string stub_exposition(const serving::Cluster& cluster, const StubOptions& options, Leg role) {
  ExpositionWriter out{options.sglang_metrics ? "sglang" : "vllm"};
  if (role == Leg::whole && cluster.deployment().is_disaggregated()) {
    write_pool(out, {cluster, Leg::prefill}, options);
    role = Leg::decode;
  }
  write_pool(out, {cluster, role}, options);
  return join(out.families, "");
}

}  // namespace replay
