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

/// On the GPU, in host memory, and on disk.
std::array<uint64_t, 3> hits_by_place(const std::vector<TierCounts>& tiers) {
  std::array<uint64_t, 3> hits{};
  for (size_t i = 0; i < tiers.size(); ++i) hits.at(std::min<size_t>(i, 2)) += tiers[i].hit_tokens;
  return hits;
}

double fill_of(const PrefixCache& cache, size_t tier) {
  return static_cast<double>(cache.resident_tokens(tier)) /
         static_cast<double>(cache.counts()[tier].capacity_tokens);
}

void write_as_vllm(ExpositionWriter& out, const PrefixCache& cache, uint64_t prompt_tokens) {
  const auto hits = hits_by_place(cache.counts());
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
  out.single("kv_cache_usage_perc", fill_of(cache, 0));
}

void write_as_sglang(ExpositionWriter& out, const PrefixCache& cache) {
  const auto hits = hits_by_place(cache.counts());
  constexpr std::array sources{"device", "host", "storage_HiCacheFile"};
  out.declare("cached_tokens_total", "counter");
  for (size_t i = 0; i < sources.size(); ++i) {
    if (hits.at(i) > 0)
      out.sample("cached_tokens_total", hits.at(i), "cache_source", sources.at(i));
  }
  out.single("token_usage", fill_of(cache, 0));
  out.single("evicted_tokens_total", cache.counts().front().evicted_tokens);
  if (cache.counts().size() < 2) return;
  out.single("load_back_tokens_total", hits[1] + hits[2]);
  out.single("hicache_host_used_tokens", cache.resident_tokens(1));
  out.single("hicache_host_total_tokens", cache.counts()[1].capacity_tokens);
}

}  // namespace

void StubMetrics::count(Clock::time_point arrived, const Booking& booking, uint32_t prompt_tokens,
                        uint32_t tokens) {
  retire(arrived);
  active_.emplace(booking.end, Active{booking.start, booking.first_token, tokens});
  prompt_tokens_ += prompt_tokens;
  const double waited = to_seconds(booking.start - arrived);
  ++requests_;
  queue_seconds_ += waited;
  for (size_t i = 0; i < queue_bounds.size(); ++i)
    queue_buckets_.at(i) += waited <= queue_bounds.at(i) ? 1U : 0U;
}

void StubMetrics::retire(Clock::time_point now) {
  for (; !active_.empty() && active_.begin()->first <= now; active_.erase(active_.begin())) {
    output_tokens_ += active_.begin()->second.tokens;
  }
}

std::string StubMetrics::exposition(const PrefixCache& cache, Clock::time_point now) {
  retire(now);
  const bool sglang = options_.sglang_metrics;
  ExpositionWriter out{sglang ? "sglang" : "vllm", printable(options_.model)};
  replace_all(out.model, "\\", "\\\\");
  replace_all(out.model, "\"", "\\\"");
  out.single("prompt_tokens_total", prompt_tokens_);
  uint64_t made = output_tokens_;
  for (const auto& [end, active] : active_) {
    // A request with an ITL of 0 ends with its first token, and so is not here.
    if (active.first_token <= now)
      made += static_cast<uint64_t>((now - active.first_token) / options_.itl) + 1;
  }
  out.single("generation_tokens_total", made);
  sglang ? write_as_sglang(out, cache) : write_as_vllm(out, cache, prompt_tokens_);

  const auto running =
      std::ranges::count_if(active_, [&](const auto& entry) { return entry.second.start <= now; });
  out.single(sglang ? "num_running_reqs" : "num_requests_running", running);
  out.single(sglang ? "num_queue_reqs" : "num_requests_waiting", std::ssize(active_) - running);
  const std::string queue = sglang ? "queue_time_seconds" : "request_queue_time_seconds";
  out.declare(queue, "histogram");
  for (size_t i = 0; i < queue_bounds.size(); ++i) {
    out.sample(queue + "_bucket", queue_buckets_.at(i), "le", fmt::to_string(queue_bounds.at(i)));
  }
  out.sample(queue + "_bucket", requests_, "le", "+Inf");
  out.sample(queue + "_sum", queue_seconds_);
  out.sample(queue + "_count", requests_);
  return out.text;
}

}  // namespace replay
