#pragma once

#include "compat/settings.hpp"
#include "spec/run_spec.hpp"

namespace replay {

/// The run that AIPerf would make of `settings`, with its defaults.
RunSpec profile_options(AiperfSettings settings);

}  // namespace replay
