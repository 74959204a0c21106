#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "run/options.hpp"
#include "sweep/sweep.hpp"

namespace replay {

struct SweepOptions {
  RunOptions run;  // Of each point, but for its trace, load and folder. Its command has no trace.
  std::vector<std::string> traces;
  std::vector<double> loads;  // With one trace and none of these, it searches.
  bool by_copies = false;
  double precision = 0.05;
  uint32_t max_points = 12;
  Nanos cooldown{};
  std::string identity;  // Those of its options that a resumed sweep must have too.
};

struct FinishedSweep {
  fs::path folder;
  Sweep sweep;
  std::optional<int> signal;
};

/// Runs the points that its folder lacks, one after another. `show` is told of each change. Throws
/// an Error if a point is refused; those before it are kept.
FinishedSweep run_sweep(const SweepOptions& options,
                        const std::function<void(const FinishedSweep&)>& show);

}  // namespace replay
