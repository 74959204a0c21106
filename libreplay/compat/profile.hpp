#pragma once

#include "compat/settings.hpp"
#include "drive/options.hpp"

namespace replay {

/// The run that AIPerf would make of `settings`, with its defaults.
RunOptions profile_options(Settings settings);

}  // namespace replay
