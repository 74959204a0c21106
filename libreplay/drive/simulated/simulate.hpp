#pragma once

#include "drive/run.hpp"
#include "serving/model.hpp"

namespace replay {

/// As `run_trace`, but against the model and in virtual time, which begins at the Unix epoch. The
/// same options give the same bytes.
FinishedRun simulate_trace(const RunOptions& options, const serving::Model& model);

/// The same with no folder and no message, for a search. Its records have no ideal hits.
RunData simulate_in_memory(const RunOptions& options, const serving::Model& model);

}  // namespace replay
