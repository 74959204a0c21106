#pragma once

#include <optional>
#include <string>
#include <vector>

#include "results/result.hpp"

// The figures of whole runs, such as their throughputs, side by side.

namespace replay {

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

}  // namespace replay
