#pragma once

#include "drive/run.hpp"

namespace replay {

/// AIPerf fails a run only for its threshold of errors and for a scenario's coverage, and Ctrl+C is
/// no failure. `result` is null if the run's results could not be written. It logs what it finds.
int exit_code_as_aiperf(const FinishedRun& finished, const Result* result);

}  // namespace replay
