#pragma once

// The one loop over runs. Repeats, sweeps, searches, plans and the jobs of `profile` are all an
// Experiment, and so they are all stored, interrupted and resumed in the same way.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "drive/run.hpp"
#include "experiment/results.hpp"

namespace replay {

/// Makes the run of a point, unless the folder has it. The result is valid until the next call, and
/// is null once the experiment has been interrupted.
using MeasurePoint = std::function<const SweepPoint*(const Place&)>;

struct Experiment {
  ExperimentInfo info;
  /// With `set_aside`, an earlier experiment in the folder makes room, and is not a refusal.
  OutputOptions output;
  std::vector<Place> runs;  // In their order. A search adds others.
  /// The run in a place, but for its folder. Nothing for a place that this experiment cannot make,
  /// such as that of a trace which only an earlier command listed, or a `duration` where the length
  /// is the user's.
  std::function<std::optional<RunSpec>(const Place&)> spec_at;
  /// If set, it chooses further setups, one after another, by what the earlier ones showed.
  std::function<void(const MeasurePoint&)> search_setups;
  /// The wait before each run but the first.
  std::function<Nanos(const Place&)> cooldown = [](const Place& /*next*/) { return 0ns; };
  uint32_t repeats = 1;         // Of each point that the search adds.
  bool shares_schedule = true;  // Live runs with no seed all get one random schedule.
  bool length_is_ours = false;  // The user has given no trace, and no number of rows or duration.
  bool skips_refused = false;   // A later run that is refused does not end the experiment.
};

/// Who is told how an experiment goes. Simulated runs may call from several threads.
struct ExperimentObserver {
  Announce announce;
  /// A run has ended. It is the observer that writes the run's results.
  std::function<void(const FinishedRun&, const RunSpec&, const Results&)> run_ended;
  /// The results have gained a run. One thread calls it at a time. It may be empty.
  std::function<void(const fs::path& folder, const ExperimentResults&)> progressed;
};

struct FinishedExperiment {
  LockedFolder folder;
  ExperimentResults results;
  std::optional<int> signal;
  std::optional<std::string> error;  // That ended it after at least one run.
};

/// Makes the runs that the experiment's folder lacks. Throws an Error if it can make none.
FinishedExperiment run_experiment(const Experiment& experiment, const ExperimentObserver& observer);

}  // namespace replay
