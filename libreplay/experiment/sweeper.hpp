#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "experiment/options.hpp"
#include "experiment/sweep.hpp"

namespace replay {

struct FinishedSweep {
  fs::path folder;
  Sweep sweep;
  std::optional<int> signal;
};

/// Runs the points that its folder lacks, one after another. `show` is told of each change. Throws
/// an Error for options that do not go together, or if a point is refused; those before it are
/// kept.
FinishedSweep run_sweep(SweepOptions options,
                        const std::function<void(const FinishedSweep&)>& show);

}  // namespace replay
