#pragma once

#include "drive/prepare.hpp"

namespace replay {

/// Logs what is about to be replayed, with its notices and warnings.
void announce(const PreparedRun& run, const RunOptions& options, const fs::path& folder);

}  // namespace replay
