#pragma once

#include <optional>
#include <string>

#include "results/steady.hpp"

// Whether the server kept up with a run's load. The backlog is measured as time: how long an
// average request would have taken at each moment. Unlike the number in flight, that does not rise
// merely because a trace's rate does.

namespace replay {

struct BacklogTrend {
  std::optional<bool> sustained;  // Unknown if the run was too short to tell.
  std::string detail;             // Unless it was sustained: what was seen.
  Nanos needed{};                 // If it is unknown: a schedule that is likely to tell, or 0.
};

BacklogTrend judge_backlog(const RunData& run, const SteadyWindow& window);

}  // namespace replay
