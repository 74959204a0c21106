#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiment/options.hpp"
#include "experiment/sweep_file.hpp"

namespace replay {

/// What a sweep must know of a trace before its first point.
struct SweptTrace {
  std::string name;
  TraceIdentity identity;
  std::optional<Nanos> span;  // At a load of 1, if its timestamps alone decide that.
  double rate = 0;            // Of the rows that a run selects.
};

/// Throws an Error for a trace that cannot be swept.
std::vector<SweptTrace> check_traces(const SweepOptions& options);

LoadAxis axis_of(const SweepOptions& options);
SweepFile::Point place_at(double load, LoadAxis axis = LoadAxis::speed);

/// The run of one point, but for its folder.
RunOptions options_at(const SweepOptions& options, const SweptTrace& trace, double load);

}  // namespace replay
