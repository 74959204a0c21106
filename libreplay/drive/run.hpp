#pragma once

#include <functional>
#include <optional>

#include "drive/prepare.hpp"
#include "record/folder.hpp"
#include "results/result.hpp"
#include "spec/run_spec.hpp"

namespace replay {

struct FinishedRun {
  LockedFolder folder;
  RunEnd end;
  std::optional<int> signal;
  /// Those of a simulation, which then need not be read back. A live run spares its client that
  /// work and memory until it has ended.
  std::optional<RunData> records;
};

/// Is told of a run that has passed its checks, and of its folder, before the first row is sent.
using Announce = std::function<void(const PreparedRun&, const RunSpec&, const fs::path&)>;

/// Checks, plays and records one run, live or simulated. It throws only to refuse, before any trace
/// row is sent; whatever goes wrong later is in the result.
FinishedRun run_trace(const RunSpec& spec, const Announce& announce);

/// From its folder, but with its own end, in case the disk had no room for that. It takes the
/// `records`.
Results results_of(FinishedRun& run);

}  // namespace replay
