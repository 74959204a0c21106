#pragma once

#include "base/files.hpp"
#include "results/run_data.hpp"

namespace replay {

/// Writes windows/ for --window-start-interval, as AgentX's harness lays it out: the figures of the
/// requests from each start until the run's end, and a manifest.
void write_window_exports(const fs::path& folder, const RunData& run);

}  // namespace replay
