#pragma once

#include <optional>
#include <string>

#include "results/run_data.hpp"

// The steady window: the stretch of a run in which its load was whole. It follows from the schedule
// and from how long replies take, and never from the throughput in it.

namespace replay {

struct SteadyWindow {
  std::optional<Span> span;
  std::string reason;  // Why there is none.
  /// How long the load takes to become whole, which is about as long as a long reply.
  Nanos settling{};
  /// The requests that were due in this span are the ones that latencies and objectives are of.
  /// Absent where all count: in a run with no window, and in a trace that is played at its own
  /// times, whose bursts are the point.
  std::optional<Span> counted;
};

SteadyWindow find_steady_window(const RunData& run);

/// Whether the request was due within `span`. Any request is if there is no span.
inline bool is_due_within(const Record& record, const std::optional<Span>& span) {
  return !span || (record.due_or_start() >= span->from && record.due_or_start() <= span->to);
}

/// When the last conversation of a run with records began.
Nanos last_arrival(const RunData& run);

/// For each conversation, the ms from when its first turn was due until its last one was, sorted.
std::vector<double> conversation_lengths(const RunData& run);

}  // namespace replay
