#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "math/distribution.hpp"
#include "record/record.hpp"
#include "record/run_info.hpp"
#include "scrape/history.hpp"

namespace replay {

struct Span {
  Nanos from{};
  Nanos to{};

  [[nodiscard]] Nanos length() const { return to - from; }
};

/// Some of a run's records, in order of their starts.
using Records = std::span<const Record* const>;

/// A run folder in memory. Every result is a function of this, and so of the folder's files.
/// Its size grows with the requests, not with their tokens.
struct RunData {
  RunInfo info;
  /// What made a folder that is not ours, such as "AIPerf 0.6.0". `info` then has only what its
  /// files say.
  std::optional<std::string> tool;
  std::optional<RunEnd> end;  // Absent if the run was killed, or is still going.
  bool last_line_cut = false;
  std::vector<History> scrapes;  // One for each of `info.metrics.sources`.

  std::deque<Record> storage;  // Without their chunks, which the next two sum up.
  DurationPool chunk_gaps;
  /// For each request, the stretches in which signals came at most --stall apart.
  std::vector<Span> signals;

  std::vector<const Record*> records;  // By start.
  bool cache_reported = false;         // Some reply said how many of its tokens were cached.

  void add(Record record);
  /// Call it after the last `add`.
  void index();

  /// From when the first row was due until the run ended.
  [[nodiscard]] Span window() const;
};

/// "replay 0.1.0" or "AIPerf 0.6.0".
std::string client_of(const RunData& run);

/// Reads one of our folders or one of AIPerf's. Throws an Error if it is neither, or is damaged.
RunData load_run(const fs::path& folder);

}  // namespace replay
