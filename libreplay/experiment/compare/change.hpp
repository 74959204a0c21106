// The change in one figure from run A to run B, and what it amounts to.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"

namespace replay {

/// A change smaller than this counts as none.
inline constexpr double negligible_change = 0.02;
inline constexpr double comparison_confidence = 0.99;

/// One figure by which runs are compared.
struct Measure {
  enum class What : uint8_t { ttft, itl, e2e, cache_hit, errors };
  BOOST_DESCRIBE_NESTED_ENUM(What, ttft, itl, e2e, cache_hit, errors)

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
  BOOST_DESCRIBE_NESTED_ENUM(Finding, unchanged, regression, improvement, unknown, inconclusive)

  Measure measure;
  std::optional<double> a, b, change;
  std::optional<Interval> interval;  // Absent if there are too few rows to tell.

  /// An interval that takes in both no change and a large one is inconclusive.
  [[nodiscard]] Finding finding() const;
};

struct GroupChanges {
  std::optional<std::string> kind;
  uint64_t rows = 0;   // Rows that both runs sent.
  uint64_t pairs = 0;  // Rows that succeeded in both runs.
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
  /// The gate has not failed, but only because the noise could hide a change over the limit.
  [[nodiscard]] bool is_inconclusive() const;
};

}  // namespace replay
