#pragma once

#include "drive/prepare.hpp"

namespace replay {

/// Logs what is about to be replayed, with its notices and warnings.
void announce(const PreparedRun& run, const RunSpec& spec, const fs::path& folder);

}  // namespace replay
