#pragma once

#include "compat/settings.hpp"
#include "drive/options.hpp"

namespace replay {

/// Changes those of `options` that `settings` state, and logs what has no bearing. Throws an Error
/// for what would change the workload and is not supported.
void apply_settings(Settings settings, RunOptions& options);

}  // namespace replay
