#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "experiment/compare/effects.hpp"
#include "experiment/compare/gate.hpp"

namespace replay {

struct Comparison {
  GroupChanges overall;
  std::vector<GroupChanges> kinds;
  std::vector<FigurePair> effects;
  std::vector<GateResult> gates;
  std::vector<std::string> warnings;
  /// Why no change has a finding, if so: a server did not do the trace's work.
  std::optional<std::string> not_ranked;
  std::optional<std::pair<size_t, size_t>>
      repeats;                  // Of A and B, if the intervals are across runs.
  bool is_model_error = false;  // One run is the simulation of the other.

  /// The change in output tokens a second, if it is 5% or more.
  [[nodiscard]] std::optional<double> change_in_output() const;
  /// Whether B gains in a latency or in throughput, and loses in something else than errors.
  [[nodiscard]] bool is_trade_off(const GroupChanges& group) const;
  /// Throws an Error if no gate failed but one could not be judged.
  [[nodiscard]] bool passes_gates() const;
};

/// From `a` to `b`, over the trace rows that both sent. Throws an Error if they have none in
/// common, or for a gate on a kind that they lack. `restate` may change each group's figures before
/// they are judged.
Comparison compare_runs(const Result& a, const Result& b, const std::vector<Gate>& gates,
                        const std::function<void(GroupChanges&)>& restate = {});

/// Over all of a run's rows, or those of one kind.
std::optional<double> figure_of(const RunData& run, const Measure& measure,
                                const std::optional<std::string>& kind);

}  // namespace replay
