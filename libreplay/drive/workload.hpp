#pragma once

#include "spec/run_spec.hpp"

namespace replay {

/// A shaped trace, and a pacing that fits it: all that a scheduler needs.
struct Workload {
  LoadedTrace loaded;  // What is wrong with the trace is in its findings.
  Pacing pacing;
};

/// Reads and shapes the trace, and settles the pacing. Throws an Error for options that do not go
/// together.
Workload prepare_workload(RunSpec spec);

}  // namespace replay
