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

/// The runs in a folder of repeats, ours or AIPerf's, in their order. None in any other folder.
std::vector<fs::path> repeats_in(const fs::path& folder);
/// Moves those of an earlier job out of the way, so that they are not taken for part of the next.
void set_aside_repeats(const fs::path& folder);
/// Of the run with this number, from 1.
fs::path folder_of_repeat(const fs::path& parent, uint32_t number);

}  // namespace replay
