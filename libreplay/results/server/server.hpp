#pragma once

#include <optional>
#include <string>
#include <vector>

#include "results/server/stages.hpp"
#include "scrape/engine.hpp"

namespace replay {

/// In milliseconds.
struct QueueTime {
  double mean = 0;
  BucketPercentile p50, p90, p99;
};

/// What the servers' own metrics say of a stretch of the run. What they do not say is unset.
struct ServerActivity {
  Span time;
  ServerHits hits;
  std::optional<double> prompt_tokens, output_tokens, preemptions;
  std::optional<double> evicted_tokens, loaded_back_tokens;
  std::optional<double> eviction_us_per_token, load_back_us_per_token;
  std::optional<double> acceptance_length;
  std::optional<Level> kv_usage, host_cache_usage;  // From 0 to 1; KV of the fullest rank.
  std::optional<Level> running, waiting;
  std::optional<Level> power_w;  // Of all GPUs.
  std::optional<QueueTime> queue_time;
  std::optional<Stages> stages;
};

struct Gpu {
  std::string name;  // Its host and index.
  std::string model;
  std::optional<Level> power_w, utilization, memory_mib;
};

struct ServerFigures {
  std::string engine;  // Empty if none was recognised.
  ServerActivity whole;
  std::vector<ServerActivity> windows;
  std::vector<Gpu> gpus;
  std::optional<double> output_tokens_per_joule;
  std::vector<std::string> warnings;
};

ServerFigures server_figures(const RunData& run);

}  // namespace replay
