#pragma once

#include <vector>

#include "experiment/experiment.hpp"
#include "output.hpp"

namespace replay {

/// The report of a sweep, or of a comparison of setups.
Output experiment_output(const ExperimentResults& results);

// These write a report into `out`, print it, and return the exit code.

/// `folder` holds the runs. Those of a sweep have been loaded.
int report_experiment(const ExperimentResults& results, const fs::path& folder, const fs::path& out,
                      bool json);
int report_repeats(const Results& runs, bool interrupted, const fs::path& out, bool json);
/// For an experiment that has just ended, into its own folder.
int report_finished(const FinishedExperiment& finished, bool json);

}  // namespace replay
