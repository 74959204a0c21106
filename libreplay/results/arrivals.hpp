#pragma once

#include <optional>

#include "results/run_data.hpp"

// The work that a server did in a stretch of time, with each token counted when it arrived.

namespace replay {

/// A request counts by the share of its reply that came in the stretch.
struct Work {
  double requests = 0;
  double good_requests = 0;                           // Those that met their objectives.
  std::optional<double> input_tokens, output_tokens;  // Unknown if no reply has a count.
};

/// How much of a reply came within `span`, from 0 to 1. A reply that was not streamed is taken to
/// have been made at an even pace.
double share_within(const Record& record, Span span);

/// Of the requests that succeeded, and of those that only the end of the run cut off.
Work work_within(const RunData& run, Records records, Span span);

}  // namespace replay
