#pragma once

#include <optional>
#include <string>
#include <vector>

#include "math/distribution.hpp"
#include "results/figures.hpp"

namespace replay {

/// What the measured phase saw of one play of an agent tree.
struct AgentTask {
  std::string trace;
  std::optional<uint32_t> lane;
  Span time;
  Nanos waiting{};  // With at least one request in flight.
  uint64_t requests = 0;
  bool is_whole = false;  // Each of its tree's requests was measured, and succeeded.
  std::vector<Span> root_requests, child_requests;
};

/// The turns that were sent from `from` to under `to` after the end of their stream's turn before.
struct ThinkBand {
  Nanos from{};
  std::optional<Nanos> to;
  uint64_t requests = 0;
  HitRates hits;
  std::optional<double> ttft_p50;
};

struct AgentFigures {
  std::vector<AgentTask> tasks;  // By start.
  uint64_t traces_seen = 0;
  uint64_t overflows = 0;
  std::optional<double> waiting_share;  // Of all tasks' time.
  // Of the whole tasks, in seconds.
  std::optional<Distribution> task_duration, task_waiting;
  std::vector<ThinkBand> by_think_time;  // Those that have a request.

  [[nodiscard]] uint64_t whole_tasks() const { return task_duration ? task_duration->count : 0; }
};

/// Nothing unless we ran a Weka trace.
std::optional<AgentFigures> agent_figures(const RunData& run);

}  // namespace replay
