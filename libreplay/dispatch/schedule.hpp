#pragma once

#include <cmath>

#include "record/run_info.hpp"
#include "trace/trace.hpp"

namespace replay {

/// When a row is due, counted from the start of the run.
inline Nanos due_time(const Row& row, const Pacing& pacing) {
  return pacing.speed == 1
             ? row.time
             : Nanos(std::llround(static_cast<double>(row.time.count()) / pacing.speed));
}

/// The places of the first turns among the first `rows`.
std::vector<uint32_t> first_turns_of(const Trace& trace, size_t rows, Shard shard = {});

/// The rows due before `pacing.duration`, or all. `trace` has at least one. The counts are the
/// shard's, and the times those of all rows.
Selection select_rows(const Trace& trace, const Pacing& pacing, Shard shard = {});

}  // namespace replay
