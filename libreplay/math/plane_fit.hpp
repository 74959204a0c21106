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

  void add(double x, double z, double y) {
    ++count_;
    x_ += x;
    z_ += z;
    y_ += y;
    xx_ += x * x;
    xz_ += x * z;
    xy_ += x * y;
    zz_ += z * z;
    zy_ += z * y;
    yy_ += y * y;
  }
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
  double x_ = 0, z_ = 0, y_ = 0;  // Sums, as are the products.
  double xx_ = 0, xz_ = 0, xy_ = 0, zz_ = 0, zy_ = 0, yy_ = 0;
};

}  // namespace replay
