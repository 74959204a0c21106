#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "http/target.hpp"
#include "record/folder.hpp"
#include "record/run_info.hpp"
#include "scrape/endpoint.hpp"
#include "trace/load.hpp"

namespace replay {

/// What decides, with no server, which rows a run sends and whether it could count.
struct PlanOptions {
  TraceOptions trace;
  Pacing pacing;
  Rules rules;
  std::optional<uint32_t> max_context;
};

struct RunOptions {
  PlanOptions plan;
  std::vector<Url> urls;
  bool stub = false;
  std::vector<std::string> stub_flags;  // As `replay stub` takes them.
  HttpOptions http;
  BodyOptions body;  // With no model, the server's only one is taken.
  std::optional<fs::path> corpus;
  Warmup warmup;
  AiperfRules aiperf;
  CacheOptions cache;
  MetricsOptions metrics;
  std::optional<uint64_t> seed;
  std::optional<uint32_t> threads;
  Nanos wait_ready{};
  bool probe = true;
  bool force = false;
  Nanos slice_duration = 1s;
  OutputOptions output;
  std::optional<Shard> shard;
  std::optional<Nanos> start_at;  // The Unix time at which the first row is due.
  bool is_sweep_point = false;  // It waits for an idle server, and stops once an objective is lost.
  std::string command;          // For the report.
};

}  // namespace replay
