#include "stub/metrics.hpp"

#include <array>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

struct ExpositionWriter {
  std::string_view prefix;
  std::string model;  // As a label's value.
  std::string text;

  void declare(std::string_view name, std::string_view type) {
    text += fmt::format("# TYPE {}:{} {}\n", prefix, name, type);
  }
  void sample(std::string_view name, auto value, std::string_view label = "",
              std::string_view label_value = "") {
    text += fmt::format("{}:{}{{model_name=\"{}\"{}}} {}\n", prefix, name, model,
                        label.empty() ? "" : fmt::format(",{}=\"{}\"", label, label_value), value);
  }
  void single(std::string_view name, auto value) {
    declare(name, name.ends_with("_total") ? "counter" : "gauge");
    sample(name, value);
  }
};

std::array<uint64_t, 3> hits_by_tier(const serving::Counts& counts) {
  return {counts.gpu_hit_tokens, counts.cpu_hit_tokens, counts.disk_hit_tokens};
}

void write_as_vllm(ExpositionWriter& out, const serving::Cluster& cluster,
                   const StubOptions& options) {
  const serving::Counts& counts = cluster.counts();
  const auto hits = hits_by_tier(counts);
  const uint64_t prompt_tokens = counts.prompt_tokens;
  out.single("prefix_cache_queries_total", prompt_tokens);
  out.single("prefix_cache_hits_total", hits[0]);
  out.single("external_prefix_cache_queries_total", prompt_tokens - hits[0]);
  out.single("external_prefix_cache_hits_total", hits[1] + hits[2]);
  out.declare("prompt_tokens_by_source_total", "counter");
  for (const auto& [source, tokens] :
       {std::pair("local_compute", prompt_tokens - hits[0] - hits[1] - hits[2]),
        std::pair("local_cache_hit", hits[0]),
        std::pair("external_kv_transfer", hits[1] + hits[2])}) {
    out.sample("prompt_tokens_by_source_total", tokens, "source", source);
  }
  constexpr std::string_view by_source = "prompt_tokens_cached_by_source_total";
  constexpr std::array sources{"device", "host", "disk", "p2p", "external_unspecified"};
  out.declare(by_source, "counter");
  for (size_t i = 0; i < sources.size(); ++i)
    out.sample(by_source, i < hits.size() ? hits.at(i) : 0, "source", sources.at(i));
  out.single("kv_cache_usage_perc", cluster.gauges().kv_usage);
  if (!options.like) return;
  out.single("num_preemptions_total", counts.preemptions);
  // As data-parallel engines do, each worker shows the blocks of all.
  const serving::Deployment& deployment = cluster.deployment();
  out.declare("cache_config_info", "gauge");
  for (uint32_t worker = 0; worker < deployment.workers; ++worker) {
    out.text +=
        fmt::format(R"(vllm:cache_config_info{{block_size="{}",engine="{}",num_gpu_blocks="{}"}} 1)"
                    "\n",
                    deployment.page_size, worker,
                    deployment.kv_tokens / deployment.page_size * deployment.workers);
  }
}

void write_as_sglang(ExpositionWriter& out, const serving::Cluster& cluster,
                     const StubOptions& options) {
  const serving::Counts& counts = cluster.counts();
  const serving::Deployment& deployment = cluster.deployment();
  const serving::Gauges gauges = cluster.gauges();
  const auto hits = hits_by_tier(counts);
  constexpr std::array sources{"device", "host", "storage_HiCacheFile"};
  out.declare("cached_tokens_total", "counter");
  for (size_t i = 0; i < sources.size(); ++i) {
    if (hits.at(i) > 0)
      out.sample("cached_tokens_total", hits.at(i), "cache_source", sources.at(i));
  }
  out.single("token_usage", gauges.kv_usage);
  out.single("evicted_tokens_total", gauges.evicted_tokens);
  const auto of_each_worker = [&](std::string_view name, uint64_t value) {
    out.declare(name, "gauge");
    for (uint32_t worker = 0; worker < deployment.workers; ++worker)
      out.sample(name, value, "dp_rank", fmt::to_string(worker));
  };
  if (options.like) {
    out.single("num_retracted_requests_total", counts.preemptions);
    of_each_worker("max_total_num_tokens", deployment.kv_tokens);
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

}  // namespace

std::string stub_exposition(const serving::Cluster& cluster, const StubOptions& options) {
  const serving::Counts& counts = cluster.counts();
  const serving::Gauges gauges = cluster.gauges();
  const bool sglang = options.sglang_metrics;
  ExpositionWriter out{sglang ? "sglang" : "vllm", printable(options.model)};
  replace_all(out.model, "\\", "\\\\");
  replace_all(out.model, "\"", "\\\"");
  out.single("prompt_tokens_total", counts.prompt_tokens);
  out.single("generation_tokens_total", counts.output_tokens);
  (sglang ? write_as_sglang : write_as_vllm)(out, cluster, options);
  out.single(sglang ? "num_running_reqs" : "num_requests_running", gauges.running);
  out.single(sglang ? "num_queue_reqs" : "num_requests_waiting", gauges.waiting);
  const std::string queue = sglang ? "queue_time_seconds" : "request_queue_time_seconds";
  const serving::QueueTimes& times = counts.queue_times;
  out.declare(queue, "histogram");
  for (size_t i = 0; i < times.within.size(); ++i) {
    out.sample(queue + "_bucket", times.within.at(i), "le",
               fmt::to_string(serving::QueueTimes::bounds.at(i)));
  }
  out.sample(queue + "_bucket", times.count, "le", "+Inf");
  out.sample(queue + "_sum", times.seconds);
  out.sample(queue + "_count", times.count);
  return out.text;
}

}  // namespace replay
