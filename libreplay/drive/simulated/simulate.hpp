#pragma once

#include "drive/run.hpp"
#include "serving/model.hpp"

namespace replay {

/// The model that `like` and the deployment's flags give. Throws an Error if it could not run.
serving::Model model_of(const RunSpec& spec);

// These take a spec that has its model.

/// `prepare_run`, and the checks that stand in for a server's.
PreparedRun prepare_simulation(RunSpec spec);
/// Plays a run in virtual time, which begins at the Unix epoch. The same spec gives the same bytes.
FinishedRun simulate_trace(const RunSpec& spec, const Announce& announce);
/// The same with no folder and no message, for a search. Its records have no ideal hits.
RunData simulate_in_memory(const RunSpec& spec);

}  // namespace replay
