#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiment/compare/change.hpp"
#include "experiment/compare/gates.hpp"
#include "results/result.hpp"

namespace replay {

// The figures of whole runs, such as their throughputs, side by side.

/// A figure of a whole run. It has no interval, since one run gives one value.
struct FigurePair {
  enum class Unit : uint8_t { rate, ms, count, share };

  std::string_view key;
  std::string_view label;
  Unit unit = Unit::rate;
  std::optional<double> a, b;

  /// Relative to A or, for a share, as a difference.
  [[nodiscard]] std::optional<double> change() const;
};

inline constexpr std::string_view output_effect = "output_token_throughput";

/// How both sides did against one objective with a percentile.
struct ObjectivePair {
  struct Outcome {
    size_t runs = 0;  // Those that have the objective.
    size_t met = 0;
    std::optional<double> observed;  // Their mean.
  };

  Slo slo;
  Outcome a, b;
};

struct Comparison {
  std::vector<ObjectivePair> objectives;
  GroupChanges overall;
  std::vector<GroupChanges> kinds;
  /// Each is the mean over a side's runs. One that neither side has is left out.
  std::vector<FigurePair> effects;
  bool throughput_counts = true;  // Both sides did the same work, and did all of it.
  std::vector<GateResult> gates;
  std::vector<std::string> warnings;
  /// Why no change has a finding, if so: the runs did different work, or one was abandoned.
  std::optional<std::string> not_ranked;
  std::optional<std::pair<size_t, size_t>>
      repeats;                  // Of A and B, if the intervals are across runs.
  bool is_model_error = false;  // One run is the simulation of the other.

  /// The change in output tokens a second, if it is 5% or more.
  [[nodiscard]] std::optional<double> change_in_output() const;
  /// Whether B gains in an objective, a latency or throughput, and loses in something else than
  /// errors.
  [[nodiscard]] bool is_trade_off(const GroupChanges& group) const;
  /// Throws an Error if no gate failed but one could not tell.
  [[nodiscard]] bool passes_gates() const;
};

/// From A to B. Throws an Error if they have no trace row in common, or for a gate on a kind or an
/// objective that they lack.
Comparison compare_sides(const Sides& all, const std::vector<Gate>& gates);

}  // namespace replay
