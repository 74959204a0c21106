#include "math/plane_fit.hpp"

#include <algorithm>
#include <cmath>

namespace replay {

PlaneFit PlaneFit::centered() const {
  const auto spread = [&](double products, double first, double second) {
    const double left = products - (first * second / std::max(count_, 1.0));
    return std::abs(left) > 1e-10 * std::abs(products) ? left : 0;  // Less is only rounding.
  };
  PlaneFit fit;
  fit.count_ = count_;
  fit.xx_ = spread(xx_, x_, x_);
  fit.xz_ = spread(xz_, x_, z_);
  fit.xy_ = spread(xy_, x_, y_);
  fit.zz_ = spread(zz_, z_, z_);
  fit.zy_ = spread(zy_, z_, y_);
  fit.yy_ = spread(yy_, y_, y_);
  return fit;
}

PlaneFit& PlaneFit::operator+=(const PlaneFit& other) {
  using F = PlaneFit;
  for (double F::* sum :
       {&F::count_, &F::x_, &F::z_, &F::y_, &F::xx_, &F::xz_, &F::xy_, &F::zz_, &F::zy_, &F::yy_})
    this->*sum += other.*sum;
  return *this;
}

std::array<double, 3> PlaneFit::means() const {
  const double count = std::max(count_, 1.0);
  return {x_ / count, z_ / count, y_ / count};
}

std::array<PlaneFit::Slope, 2> PlaneFit::slopes() const {
  const auto error = [&](double explained, double spread) {
    return std::sqrt(std::max(yy_ - explained, 0.0) / (count_ - 3) / spread);
  };
  std::array slopes{Slope{0, HUGE_VAL}, Slope{0, HUGE_VAL}};
  if (count_ < 4) return slopes;
  if (const double determinant = (xx_ * zz_) - (xz_ * xz_); determinant > 1e-9 * xx_ * zz_) {
    const double a = ((xy_ * zz_) - (zy_ * xz_)) / determinant;
    const double b = ((zy_ * xx_) - (xy_ * xz_)) / determinant;
    const double explained = (a * xy_) + (b * zy_);
    if (a >= 0 && b >= 0)
      return {{{a, error(explained, determinant / zz_)}, {b, error(explained, determinant / xx_)}}};
  }
  const double by_x = xy_ > 0 && xx_ > 0 ? xy_ * xy_ / xx_ : 0;
  const double by_z = zy_ > 0 && zz_ > 0 ? zy_ * zy_ / zz_ : 0;
  if (by_x > by_z) {
    slopes[0] = {xy_ / xx_, error(by_x, xx_)};
  } else if (by_z > 0) {
    slopes[1] = {zy_ / zz_, error(by_z, zz_)};
  }
  return slopes;
}

}  // namespace replay
