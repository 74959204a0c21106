#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compare/effects.hpp"

namespace replay {

/// A change smaller than this counts as none.
inline constexpr double negligible_change = 0.02;
inline constexpr double comparison_confidence = 0.99;

/// One figure by which runs are compared.
struct Measure {
  enum class What : uint8_t { ttft, itl, e2e, cache_hit, errors };

  What what = What::ttft;
  std::optional<double> rank;  // For the first three. Without it, their mean.

  /// The last two are shares, whose change is a difference; for the others it is relative.
  [[nodiscard]] bool is_share() const { return what >= What::cache_hit; }
  [[nodiscard]] std::string_view metric() const;
  /// "TTFT p90".
  [[nodiscard]] std::string label() const;
  bool operator==(const Measure&) const = default;
};

struct Interval {
  double low = 0;
  double high = 0;
};

struct Change {
  enum class Finding : uint8_t { unchanged, regression, improvement, unknown, inconclusive };

  Measure measure;
  std::optional<double> a, b, change;
  std::optional<Interval> interval;  // Absent if there are too few rows to tell.

  /// An interval that takes in both no change and a large one is inconclusive.
  [[nodiscard]] Finding finding() const;
};

std::string_view name_of(Change::Finding finding);

struct GroupChanges {
  std::optional<std::string> kind;
  uint64_t rows = 0;   // That were paired.
  uint64_t pairs = 0;  // That succeeded in both.
  std::vector<Change> changes;

  /// A regression if any change is one, else an improvement if any is one. It is inconclusive if
  /// a median or a share is: the tails' intervals are wide in most runs.
  [[nodiscard]] Change::Finding finding() const;
};

/// A regression that fails the comparison.
struct Gate {
  std::optional<std::string> kind;
  Measure measure;
  double limit = 0;
};

/// "[KIND:]METRIC[:pNN]=10%".
Gate parse_gate(std::string_view text);

struct GateResult {
  Gate gate;
  Change change;

  /// The change is both real and over the limit.
  [[nodiscard]] bool has_failed() const;
  /// It has not failed, but only because the noise could hide a change over the limit.
  [[nodiscard]] bool is_inconclusive() const;
};

struct Comparison {
  GroupChanges overall;
  std::vector<GroupChanges> kinds;
  std::vector<SettingPair> settings;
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
