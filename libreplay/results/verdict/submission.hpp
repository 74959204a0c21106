#pragma once

#include <optional>
#include <string>
#include <vector>

#include "results/summary.hpp"

namespace replay {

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
