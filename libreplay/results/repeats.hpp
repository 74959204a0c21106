#pragma once

#include <map>
#include <string>
#include <vector>

#include "math/student.hpp"
#include "results/result.hpp"

// The figures of a run that was made several times.

namespace replay {

inline constexpr double repeat_confidence = 0.95;

struct RepeatedFigure {
  Estimate estimate;
  std::string_view unit;
};

/// By tag and statistic, such as "request_throughput_avg" or "time_to_first_token_p99".
using RepeatedFigures = std::map<std::string, RepeatedFigure, std::less<>>;

RepeatedFigures across_runs(const std::vector<const Figures*>& runs,
                            double confidence = repeat_confidence);

/// The key of a total, and of a percentile.
std::string key_of(const Naming& name);
std::string key_of(Metric metric, int rank);

}  // namespace replay
