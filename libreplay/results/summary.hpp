#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "results/agents.hpp"
#include "results/backlog.hpp"
#include "results/causes/causes.hpp"
#include "results/delivery.hpp"
#include "results/figures.hpp"
#include "results/goodput.hpp"
#include "results/misses.hpp"
#include "results/mix/interference.hpp"
#include "results/mix/reading.hpp"
#include "results/mix/service_order.hpp"
#include "results/server/server.hpp"
#include "results/steady.hpp"
#include "results/verdict/verdict.hpp"

namespace replay {

/// The results for all requests, or for those of one kind or of one server.
struct Group {
  std::string name;
  Figures figures;
  HitRates cache;
  Reading reading;
  /// Of a kind over the whole run: its rows that became due, and the share of them that succeeded.
  std::optional<uint64_t> offered;
  std::optional<double> served_share;
};

struct Groups {
  Group overall;
  std::vector<Group> kinds;    // By name. Empty if no row has a kind.
  std::vector<Group> servers;  // By URL or simulated worker. Empty for another tool's run.
  std::optional<TtftSplit> ttft_split;
};

struct ErrorGroup {
  Failure example;  // The earliest.
  uint32_t trace_line = 0;
  uint64_t count = 0;
  std::string turn;  // In an agent tree, where a line holds a whole trace.
};

/// AIPerf's two measures of coverage, as shares of the duration.
struct AiperfCoverage {
  double ttft = 0;
  double itl = 0;
};

/// Requests whose times are less exact through our own client.
struct ClientCounts {
  uint64_t resent = 0;
  uint64_t shared_first_reads = 0;  // The first token came in one read with later ones.
};

/// Its own groups are those of the whole run, as AIPerf's figures are.
struct Summary : Groups {
  RowCounts rows;
  Delivery delivery;
  Verdict verdict;
  SteadyWindow window;
  Groups steady;              // Empty if there is no window.
  uint64_t rows_outside = 0;  // Those that `window` leaves out of the latencies.
  BacklogTrend backlog;
  std::vector<ErrorGroup> errors;  // By cause and code, the largest first.
  std::vector<SloResult> slos;
  RunMisses misses;
  ServerFigures server;
  /// The mean time in each of `ttft_stages`, by Little's law from the gauges of real prefill and
  /// decode workers. Nothing for a stage in which the scrapes caught too few requests to tell.
  std::array<std::optional<double>, ttft_stages.size()> estimated_stage_ms;
  AiperfCoverage coverage;
  std::optional<AgentFigures> agents;
  EngineInfo engine;
  Causes causes;
  InterferenceMatrix interference;
  std::optional<ServiceOrder> service_order;

  uint64_t estimated = 0;              // Requests whose replies had no usage.
  std::optional<ClientCounts> client;  // Only our own records show them.

  /// The figures that pages, curves and gates lead with: those of the steady window for a loop or a
  /// rate that has one, and otherwise those of the whole run.
  [[nodiscard]] const Groups& leading() const { return window.counted ? steady : *this; }

  /// The share of the rows that met their objectives. Nothing if the run has no objectives.
  [[nodiscard]] std::optional<double> good_share() const;
};

/// What AIPerf's coverage is a share of.
Nanos expected_duration(const RunData& run);

Summary summarize(const RunData& run, const Waits& waits);
Summary summarize(const RunData& run);
/// Only the window, the backlog, the rows, the delivery, the objectives and the verdict's checks,
/// for a caller that needs no figures or causes.
Summary judge_only(const RunData& run);

/// What AIPerf would make of a run under one of its scenarios.
struct Submission {
  bool coverage_applies = false;
  bool coverage_fails = false;
  std::vector<std::string> invalid_reasons;
};

inline constexpr double aiperf_min_coverage = 0.95;

/// Nothing without a scenario.
std::optional<Submission> judge_submission(const RunData& run, const Summary& summary);

}  // namespace replay
