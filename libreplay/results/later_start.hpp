#pragma once

#include "results/run_data.hpp"

// AgentX's harness measures a run from some time after its start.

namespace replay {

/// Makes `run` one that began `lead` later, and never had its `unmeasured` requests.
void start_later(RunData& run, Nanos lead);

}  // namespace replay
