#pragma once

#include <optional>
#include <vector>

#include "results/figures.hpp"

namespace replay {

/// How a run did against one objective.
struct SloResult {
  Slo slo;
  uint64_t rows = 0;  // The selected ones that it is for.
  uint64_t met = 0;
  uint64_t missed_by_client = 0;  // Rows that would have met it, had we not sent them late.
  /// At its percentile: infinite if that falls on a row that did not succeed, and absent if it has
  /// no percentile or no row has the metric.
  std::optional<double> observed;
  bool is_unknown = false;      // On ITL or stalls, where too few replies could be timed.
  std::optional<Span> counted;  // As in SteadyWindow.

  [[nodiscard]] std::optional<double> share_met() const {
    return ratio(static_cast<double>(met), static_cast<double>(rows));
  }
  [[nodiscard]] bool holds() const { return !is_unknown && (!observed || *observed <= slo.limit); }
};

/// On the rows that were due within `counted`, and those that were never sent.
std::vector<SloResult> judge_slos(const RunData& run, const std::optional<Span>& counted = {});

/// How many of the selected rows an objective is for.
uint64_t rows_under(const Slo& slo, const Selection& selected);
/// Whether it is for this row, and the row missed it by more than our own lateness.
bool server_missed(const Slo& slo, const Record& record);

/// Whether the request succeeded within each limit that counts for its goodput. False if the run
/// has no objectives.
bool meets_objectives(const RunData& run, const Record& record);

/// Throws an Error for an objective that these rows and requests could not be held to.
void check_slos(const std::vector<Slo>& slos, const Selection& selected, bool streaming);

}  // namespace replay
