#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/units.hpp"
#include "compat/settings.hpp"
#include "experiment/experiment.hpp"

namespace replay {

/// The runs that one command asks for, with a list for --concurrency or --num-profile-runs.
struct RunSeries {
  struct Run {
    AiperfSettings settings;  // Of this run alone, but for its folder.
    fs::path folder;          // As AIPerf lays them out, inside the artifact directory.
    size_t variation = 0;     // Into `concurrencies`.
    uint32_t trial = 0;
    Nanos cooldown{};  // Before it.
  };

  std::vector<Run> runs;
  std::vector<uint32_t> concurrencies;  // Empty unless there are several.
  uint32_t trials = 1;
  bool is_independent = false;  // All trials of a concurrency come before the next.
  bool keeps_schedule = true;   // From run to run, where no seed is given.
  double confidence = 0.95;
  Nanos trial_cooldown{};

  /// Where the figures across the trials of a variation go, and those of all variations.
  [[nodiscard]] fs::path aggregate_folder(size_t variation) const;
  [[nodiscard]] fs::path sweep_folder() const;
};

RunSeries plan_series(AiperfSettings settings);

/// The series as an experiment. `spec_of` makes each run, and is asked once for it.
Experiment as_experiment(const RunSeries& series,
                         std::function<RunSpec(const RunSeries::Run&)> spec_of);

}  // namespace replay
