#pragma once

#include <optional>

#include "drive/options.hpp"
#include "record/folder.hpp"
#include "results/result.hpp"

namespace replay {

struct FinishedRun {
  LockedFolder folder;
  RunEnd end;
  std::optional<int> signal;
};

/// Checks, replays and records one run. It throws only to refuse, before any trace row is sent;
/// whatever goes wrong later is in the result.
FinishedRun run_trace(const RunOptions& options);

/// From its folder, but with its own end, in case the disk had no room for that.
Results results_of(const FinishedRun& run);

}  // namespace replay
