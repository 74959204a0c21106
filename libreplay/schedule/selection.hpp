#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "schedule/plays.hpp"

namespace replay {

struct KindRows {
  std::string kind;  // As results name it.
  uint64_t rows = 0;
};

/// Totals over the rows of a run: before it, those that it may send, and afterwards those that
/// became due.
struct Selection {
  uint64_t rows = 0;
  uint64_t input_tokens = 0;
  Nanos last_due{};
  Nanos duration{};                       // --duration, or else the last due time.
  bool cut = false;                       // --duration left rows out.
  std::optional<uint64_t> output_tokens;  // Unknown if a row has no limit.
  std::vector<KindRows> kinds;
  /// False before a run in which the server's speed decides when rows are due. The counts are then
  /// upper bounds (or one lap of an endless loop), and the times lower bounds.
  bool times_known = true;

  /// The time over which the rows are offered.
  [[nodiscard]] Nanos length() const { return cut ? duration : last_due; }
};

/// Adds up rows for a Selection.
class RowTally {
 public:
  explicit RowTally(const Trace& trace) : trace_(trace), rows_of_kind_(trace.kinds.size()) {}

  void add(const Row& row);
  void note_due(Nanos due) { totals_.last_due = std::max(totals_.last_due, due); }
  [[nodiscard]] Selection selection(const Pacing& pacing, bool cut) const;

 private:
  const Trace& trace_;
  Selection totals_{.output_tokens = 0};
  std::vector<uint64_t> rows_of_kind_;
};

/// A row of a play that can be due before the duration ends.
struct PlannedRow {
  const Row& row;
  const Play& play;
  Nanos earliest{};
  bool is_exact = true;  // It is due at `earliest`, whatever the server does.
};

/// Visits the rows of all shards, and of an endless loop one lap. Returns whether the duration left
/// any out.
bool for_each_planned_row(const Conversations& conversations, const Pacing& pacing,
                          const std::function<void(const PlannedRow&)>& visit);

/// The rows that a run may send. The counts are the shard's, and the times those of all shards.
/// Throws an Error if the run would last over 50 years.
Selection select_rows(const Trace& trace, const Pacing& pacing, Shard shard = {});

/// How many of the trace's first rows hold all that a run may send.
size_t rows_in_reach(const Trace& trace, const Pacing& pacing);

/// The rows of two shards together.
Selection combined(Selection first, const Selection& second);

}  // namespace replay
