#pragma once

#include <array>

namespace replay {

/// A least-squares fit of y = a x + b z, from sums that grow point by point.
class PlaneFit {
 public:
  struct Slope {
    double value = 0;
    double error = 0;  // The standard error. Infinite if the points do not show the slope.
  };

  void add(double x, double z, double y);
  /// The same points about their means, so that the fit has a constant too.
  [[nodiscard]] PlaneFit centered() const;
  /// Pools the points of another fit.
  PlaneFit& operator+=(const PlaneFit& other);

  /// a and b. Where one would be negative it is 0, and the other is fitted alone.
  [[nodiscard]] std::array<Slope, 2> slopes() const;
  /// Of x, z and y.
  [[nodiscard]] std::array<double, 3> means() const;
  [[nodiscard]] double count() const { return count_; }

 private:
  double count_ = 0;
  std::array<double, 3> sums_{};
  std::array<std::array<double, 3>, 3> products_{};
};

}  // namespace replay
