#pragma once

#include <functional>
#include <optional>

#include "drive/simulated/samples.hpp"
#include "record/record.hpp"
#include "record/run_info.hpp"
#include "schedule/scheduler.hpp"
#include "serving/cluster.hpp"
#include "serving/trace_tokens.hpp"

namespace replay {

/// What the simulated driver plays, and on which cluster. All times are the cluster's, which stand
/// for Unix times in the records.
struct SimulatedJob {
  const Trace& trace;
  serving::TraceTokens& tokens;
  serving::Cluster& cluster;
  std::vector<uint32_t> pool_of_kind;
  std::optional<uint32_t> max_context;
  bool has_times = true;  // Otherwise a record has only its counts, and ends as it starts.
  Nanos origin{};         // From which the scheduler counts.
  Samples* samples = nullptr;
  std::function<void(const Dispatch&)> on_start;
  std::function<void(Record)> deliver;
  std::function<bool()> should_stop;
};

/// Plays a scheduler against the cluster, as the live driver does against servers. Returns when the
/// run ended.
Nanos drive_simulated(const SimulatedJob& job, Scheduler& scheduler);

}  // namespace replay
