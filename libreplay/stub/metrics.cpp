#include "stub/metrics.hpp"

#include <algorithm>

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

void write_as_vllm(ExpositionWriter& out, const StubCounts& counts, const StubOptions& options) {
  const auto& hits = counts.hits;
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
  out.single("kv_cache_usage_perc", counts.gauges.kv_usage);
  if (!options.like) return;
  out.single("num_preemptions_total", counts.preemptions);
  // As data-parallel engines do, each worker shows the blocks of all.
  const serving::Deployment& deployment = options.like->deployment;
  out.declare("cache_config_info", "gauge");
  for (uint32_t worker = 0; worker < deployment.workers; ++worker) {
    out.text +=
        fmt::format(R"(vllm:cache_config_info{{block_size="{}",engine="{}",num_gpu_blocks="{}"}} 1)"
                    "\n",
                    deployment.page_size, worker,
                    deployment.kv_tokens / deployment.page_size * deployment.workers);
  }
}

void write_as_sglang(ExpositionWriter& out, const StubCounts& counts, const StubOptions& options) {
  const auto& hits = counts.hits;
  constexpr std::array sources{"device", "host", "storage_HiCacheFile"};
  out.declare("cached_tokens_total", "counter");
  for (size_t i = 0; i < sources.size(); ++i) {
    if (hits.at(i) > 0)
      out.sample("cached_tokens_total", hits.at(i), "cache_source", sources.at(i));
  }
  out.single("token_usage", counts.gauges.kv_usage);
  out.single("evicted_tokens_total", counts.gauges.evicted_tokens);
  const auto of_each_worker = [&](std::string_view name, uint64_t value) {
    out.declare(name, "gauge");
    for (uint32_t worker = 0; worker < options.like->deployment.workers; ++worker)
      out.sample(name, value, "dp_rank", fmt::to_string(worker));
  };
  if (options.like) {
    out.single("num_retracted_requests_total", counts.preemptions);
    of_each_worker("max_total_num_tokens", options.like->deployment.kv_tokens);
    of_each_worker("page_size", options.like->deployment.page_size);
  }
  if (counts.host_tokens == 0) return;
  out.single("load_back_tokens_total", counts.loaded_back_tokens);
  out.single("hicache_host_used_tokens", counts.gauges.host_used_tokens);
  if (options.like) {
    of_each_worker("hicache_host_total_tokens", counts.host_tokens);
  } else {
    out.single("hicache_host_total_tokens", counts.host_tokens);
  }
}

}  // namespace

StubCounts counts_of(const serving::Cluster& cluster) {
  const serving::Counts& counts = cluster.counts();
  return {.prompt_tokens = counts.prompt_tokens,
          .output_tokens = counts.output_tokens,
          .hits = {counts.gpu_hit_tokens, counts.cpu_hit_tokens, 0},
          .loaded_back_tokens = counts.loaded_back_tokens,
          .host_tokens = cluster.deployment().cpu_tokens,
          .preemptions = counts.preemptions,
          .queue_times = counts.queue_times,
          .gauges = cluster.gauges()};
}

std::string stub_exposition(const StubCounts& counts, const StubOptions& options) {
  const bool sglang = options.sglang_metrics;
  ExpositionWriter out{sglang ? "sglang" : "vllm", printable(options.model)};
  replace_all(out.model, "\\", "\\\\");
  replace_all(out.model, "\"", "\\\"");
  out.single("prompt_tokens_total", counts.prompt_tokens);
  out.single("generation_tokens_total", counts.output_tokens);
  (sglang ? write_as_sglang : write_as_vllm)(out, counts, options);
  out.single(sglang ? "num_running_reqs" : "num_requests_running", counts.gauges.running);
  out.single(sglang ? "num_queue_reqs" : "num_requests_waiting", counts.gauges.waiting);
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

void StubMetrics::count(Clock::time_point arrived, const Booking& booking, uint32_t prompt_tokens,
                        uint32_t tokens) {
  retire(arrived);
  active_.emplace(booking.end, Active{booking.start, booking.first_token, tokens});
  counts_.prompt_tokens += prompt_tokens;
  counts_.queue_times.add(booking.start - arrived);
}

void StubMetrics::retire(Clock::time_point now) {
  for (; !active_.empty() && active_.begin()->first <= now; active_.erase(active_.begin())) {
    counts_.output_tokens += active_.begin()->second.tokens;
  }
}

StubCounts StubMetrics::counts(const PrefixCache& cache, Clock::time_point now) {
  retire(now);
  StubCounts counts = counts_;
  serving::Gauges& gauges = counts.gauges;
  for (const auto& [end, active] : active_) {
    ++(active.start <= now ? gauges.running : gauges.waiting);
    // A request with an ITL of 0 ends with its first token, and so is not here.
    if (active.first_token <= now)
      counts.output_tokens += static_cast<uint64_t>((now - active.first_token) / options_.itl) + 1;
  }
  const std::vector<TierCounts>& tiers = cache.counts();
  for (size_t i = 0; i < tiers.size(); ++i)
    counts.hits.at(std::min<size_t>(i, 2)) += tiers[i].hit_tokens;
  gauges.kv_usage = static_cast<double>(cache.resident_tokens(0)) /
                    static_cast<double>(tiers.front().capacity_tokens);
  gauges.evicted_tokens = tiers.front().evicted_tokens;
  if (tiers.size() < 2) return counts;
  counts.loaded_back_tokens = counts.hits[1] + counts.hits[2];
  counts.host_tokens = tiers[1].capacity_tokens;
  gauges.host_used_tokens = cache.resident_tokens(1);
  return counts;
}

}  // namespace replay
