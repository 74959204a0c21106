#pragma once

#include "compat/settings.hpp"
#include "spec/run_spec.hpp"

namespace replay {

/// Changes the fields of `spec` that `settings` state, and logs what has no bearing. Throws an
/// Error for what would change the workload and is not supported.
void apply_settings(AiperfSettings settings, RunSpec& spec);

/// The same for the --config of `run`, before its flags are applied.
void apply_scenario_file(const fs::path& file, RunSpec& spec);

}  // namespace replay
