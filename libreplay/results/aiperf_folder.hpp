#pragma once

#include "results/run_data.hpp"

namespace replay {

/// A folder with records and no run.json. AIPerf's summary and its export of the server's counters
/// are used where they are there.
RunData load_aiperf_folder(const fs::path& folder);

}  // namespace replay
