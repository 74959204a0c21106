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
  enum class What : uint8_t { ttft, itl, e2e, cache_hit, errors, throughput, goodput };
  BOOST_DESCRIBE_NESTED_ENUM(What, ttft, itl, e2e, cache_hit, errors, throughput, goodput)

  What what = What::ttft;
  std::optional<double> rank;  // For the first three. Without it, their mean.

  [[nodiscard]] bool is_time() const { return what <= What::e2e; }
  /// A share's change is a difference. For the others it is relative.
  [[nodiscard]] bool is_share() const { return what == What::cache_hit || what == What::errors; }
  /// Output tokens, or requests that met their objectives, a second of the steady window.
  [[nodiscard]] bool is_rate() const { return what >= What::throughput; }
  [[nodiscard]] bool higher_is_better() const { return what == What::cache_hit || is_rate(); }
  /// A percentile says nothing of its own noise unless some rows lie beyond it.
  [[nodiscard]] double fewest_rows() const;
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
  std::optional<double> a, b, change;  // A time is infinite where it falls on failed requests.
  std::optional<Interval> interval;    // Absent if there are too few rows to tell.
  /// About half its width, as a share of the figure. A few rows give a rough one.
  std::optional<double> margin;
  std::optional<double> least;  // Every pair of rows changed by this much or more.
  uint64_t rows = 0;            // That have the figure on both sides.

  /// It got much worse, though the noise may explain that.
  [[nodiscard]] bool may_be_much_worse() const;
  /// An interval that takes in both no change and a large one is inconclusive.
  [[nodiscard]] Finding finding() const;
};

struct GroupChanges {
  std::optional<std::string> kind;
  uint64_t rows = 0;   // Rows that both runs sent.
  uint64_t pairs = 0;  // Rows that succeeded in both runs.
  std::vector<Change> changes;
  bool gains_objective = false;  // B meets one that A misses.
  bool loses_objective = false;

  /// A regression if any change is one, else an improvement if any is one and no other may be much
  /// worse. It is inconclusive if a median or a share is: the tails' intervals are wide in most
  /// runs.
  [[nodiscard]] Change::Finding finding() const;
};

}  // namespace replay
