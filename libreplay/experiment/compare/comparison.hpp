#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "experiment/compare/change.hpp"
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

/// Each is the mean over a side's runs. One that neither side has is left out.
std::vector<FigurePair> effects_between(const std::vector<const Result*>& a,
                                        const std::vector<const Result*>& b);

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

/// From the first `runs_of_a` results to the others, where each side is one run made several
/// times. A figure is the mean of the runs' own, and its interval comes from how they differ. That
/// takes in the noise between runs, which the rows of one run cannot show. Throws as compare_runs.
Comparison compare_repeats(const Results& results, size_t runs_of_a,
                           const std::vector<Gate>& gates);

}  // namespace replay
