#pragma once

#include <cstddef>
#include <optional>
#include <span>

// What a few runs say of the mean of all, by Student's t.

namespace replay {

struct Estimate {
  size_t count = 0;
  double mean = 0;
  double min = 0;
  double max = 0;
  // These are 0 for a single value, which has no interval.
  double deviation = 0;  // Of the sample.
  double critical_t = 0;

  [[nodiscard]] double standard_error() const;
  /// Half the interval's width.
  [[nodiscard]] std::optional<double> margin() const;
};

/// Nothing if there are no values.
std::optional<Estimate> estimate_mean(std::span<const double> values, double confidence);

/// Half the width of the interval for the difference of two means, whose values are taken to vary
/// alike. It needs three values in all.
std::optional<double> margin_of_difference(const Estimate& a, const Estimate& b, double confidence);

}  // namespace replay
