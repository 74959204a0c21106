#include "math/plane_fit.hpp"

#include <algorithm>
#include <cmath>

namespace replay {

void PlaneFit::add(double x, double z, double y) {
  const std::array point{x, z, y};
  ++count_;
  for (size_t i = 0; i < 3; ++i) {
    sums_[i] += point[i];
    for (size_t j = 0; j < 3; ++j) products_[i][j] += point[i] * point[j];
  }
}

PlaneFit PlaneFit::centered() const {
  PlaneFit fit;
  fit.count_ = count_;
  const std::array<double, 3> mean = means();
  for (size_t i = 0; i < 3; ++i) {
    for (size_t j = 0; j < 3; ++j) {
      const double spread = products_[i][j] - (mean[i] * sums_[j]);
      // What rounding leaves of a constant is no spread.
      fit.products_[i][j] = std::abs(spread) > 1e-10 * std::abs(products_[i][j]) ? spread : 0;
    }
  }
  return fit;
}

PlaneFit& PlaneFit::operator+=(const PlaneFit& other) {
  count_ += other.count_;
  for (size_t i = 0; i < 3; ++i) {
    sums_[i] += other.sums_[i];
    for (size_t j = 0; j < 3; ++j) products_[i][j] += other.products_[i][j];
  }
  return *this;
}

std::array<double, 3> PlaneFit::means() const {
  const double count = std::max(count_, 1.0);
  return {sums_[0] / count, sums_[1] / count, sums_[2] / count};
}

std::array<PlaneFit::Slope, 2> PlaneFit::slopes() const {
  const auto& [xx, xz, xy] = products_[0];
  const double zz = products_[1][1];
  const double zy = products_[1][2];
  const auto error = [&](double explained, double spread) {
    return std::sqrt(std::max(products_[2][2] - explained, 0.0) / (count_ - 3) / spread);
  };
  std::array slopes{Slope{0, HUGE_VAL}, Slope{0, HUGE_VAL}};
  if (count_ < 4) return slopes;
  if (const double determinant = (xx * zz) - (xz * xz); determinant > 1e-9 * xx * zz) {
    const double a = ((xy * zz) - (zy * xz)) / determinant;
    const double b = ((zy * xx) - (xy * xz)) / determinant;
    const double explained = (a * xy) + (b * zy);
    if (a >= 0 && b >= 0)
      return {{{a, error(explained, determinant / zz)}, {b, error(explained, determinant / xx)}}};
  }
  const double by_x = xy > 0 && xx > 0 ? xy * xy / xx : 0;
  const double by_z = zy > 0 && zz > 0 ? zy * zy / zz : 0;
  if (by_x > by_z) {
    slopes[0] = {xy / xx, error(by_x, xx)};
  } else if (by_z > 0) {
    slopes[1] = {zy / zz, error(by_z, zz)};
  }
  return slopes;
}

}  // namespace replay
