#pragma once

#include <optional>

#include "results/run_data.hpp"

namespace replay {

/// The files of one run of AIPerf. Only the records need be there.
struct AiperfFiles {
  fs::path records, summary, server_metrics;
};

/// Under their usual names, or those of a --profile-export-prefix. Nothing if the folder has no
/// sign of such a run. Throws an Error if it has a summary alone, or several runs.
std::optional<AiperfFiles> find_aiperf_files(const fs::path& folder);

/// AIPerf stores no schedule, so each record counts as a row, and the first one starts the run.
RunData load_aiperf_run(const AiperfFiles& files);

}  // namespace replay
