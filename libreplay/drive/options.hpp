#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "http/target.hpp"
#include "ingest/load.hpp"
#include "record/folder.hpp"
#include "record/run_info.hpp"
#include "scrape/endpoint.hpp"

namespace replay {

/// What decides, with no server, which rows a run sends and whether it could count.
struct WorkloadOptions {
  TraceOptions trace;
  Pacing pacing;      // Its limits on rows and conversations are given in the trace's shaping.
  LaneOptions lanes;  // With a count, they go into the pacing.
  std::optional<std::string> lane_flag;  // One that was given, and has no meaning without lanes.
  bool allows_wrap = false;              // Two lanes may send the very same prompts.
  std::optional<uint64_t> default_seed;  // For a random schedule, if the pacing has no seed.
  bool arrivals_given = false;  // The pacing cannot tell a choice of Poisson from the default.
  /// An option that does not apply to the trace's timing is dropped with a notice, as in AIPerf,
  /// rather than refused.
  bool drops_unused = false;
  /// The shaping's limits hold only away from a fixed schedule, and the run loops to reach them.
  bool counts_are_aiperfs = false;
  bool busts_only_loops = false;  // On a fixed schedule, conversations share their prefixes anyway.
  Rules rules;
  std::optional<uint32_t> max_context;
};

struct RunOptions {
  WorkloadOptions workload;
  std::vector<Url> urls;
  bool stub = false;
  bool is_simulated = false;            // It has neither URLs nor a stub.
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
  std::optional<uint32_t> gpus;
  Nanos wait_ready{};
  Nanos wait_interval = 500ms;
  bool insists_on_ready = false;  // It also waits for the model's name, and never goes on without.
  bool probe = true;
  bool force = false;
  Nanos slice_duration = 1s;
  OutputOptions output;
  std::optional<Shard> shard;
  std::optional<Nanos> start_at;  // The Unix time at which the first row is due.
  bool awaits_idle_server = false;
  bool is_sweep_point = false;  // It stops once an objective is lost.
  std::string label;
  std::string command;  // For the report.

  /// AIPerf goes on whatever it finds.
  [[nodiscard]] bool overrides_advice() const { return force || aiperf.decide_exit; }
};

/// Throws an Error unless the rows come from either a trace or a synthetic load.
void check_source(const TraceOptions& trace);

/// Throws an Error for options of `run` or `sweep` that do not go together.
void check_options(const RunOptions& options);

/// The endpoint that the URLs name, or else the chosen one, or chat. Throws an Error if they
/// differ.
Endpoint choose_endpoint(const std::vector<Url>& urls, std::optional<Endpoint> chosen);

/// Adds a header that is to carry the conversation's id. Throws an Error for an unfit name.
void add_session_header(BodyOptions& body, std::string_view name);

/// The flags that make the stub the server that a dry run expects.
std::vector<std::string> stub_arguments(const RunOptions& options);

}  // namespace replay
