#pragma once

#include "compat/aggregate.hpp"
#include "drive/run.hpp"

namespace replay {

/// AIPerf fails a run only for its threshold of errors and for a scenario's coverage, and Ctrl+C is
/// no failure. `result` is null if the run's results could not be written. It logs what it finds.
int exit_code_as_aiperf(const FinishedRun& finished, const Result* result);

/// The figures of each run of the series that was begun, if AIPerf would count it as a success.
SeriesOutcomes outcomes_as_aiperf(const RunSeries& series, const FinishedExperiment& finished);
int exit_code_as_aiperf(const FinishedExperiment& finished, const SeriesOutcomes& outcomes);

}  // namespace replay
