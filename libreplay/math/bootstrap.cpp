#include "math/bootstrap.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace replay {

BlockBootstrap::BlockBootstrap(size_t rows)
    : rows_(rows), block_(std::max({rows / 20, static_cast<size_t>(std::cbrt(rows)), size_t{1}})) {}

Weights BlockBootstrap::resample() {
  weights_.assign(rows_ + 1, 0);  // First the differences between neighbours.
  for (size_t drawn = 0; drawn < rows_; drawn += block_) {
    const size_t from = random_.below(static_cast<uint32_t>(rows_));
    const size_t to = from + std::min(block_, rows_ - drawn);
    ++weights_[from];
    --weights_[std::min(to, rows_)];
    if (to <= rows_) continue;
    ++weights_[0];
    --weights_[to - rows_];
  }
  std::partial_sum(weights_.begin(), weights_.end(), weights_.begin());
  return weights_;
}

double BlockBootstrap::widening() const {
  // Student's t over the normal quantile at 99%, by its series, and Bessel's correction.
  const double freedom =
      std::max((static_cast<double>(rows_) / static_cast<double>(block_)) - 1, 1.0);
  return (1 + (1.909 / freedom) + (3.43 / (freedom * freedom))) * std::sqrt(1 + (1 / freedom));
}

void WeightedValues::sort() { std::ranges::sort(values_); }

double WeightedValues::sum(Weights weights) const {
  double total = 0;
  for (const auto& [value, row] : values_) total += weights[row] > 0 ? value * weights[row] : 0;
  return total;
}

double WeightedValues::count(Weights weights) const {
  int64_t total = 0;
  for (const auto& [value, row] : values_) total += weights[row];
  return static_cast<double>(total);
}

std::optional<double> WeightedValues::percentile(Weights weights, double rank) const {
  // From the top, where the percentiles of interest are.
  const double place = (1 - (rank / 100)) * (count(weights) - 1);
  const auto whole = static_cast<int64_t>(place);
  int64_t passed = 0;
  std::optional<double> upper;
  for (size_t i = values_.size(); i-- > 0;) {
    const auto& [value, row] = values_[i];
    passed += weights[row];
    if (passed <= whole) continue;
    if (!upper) upper = value;
    if (passed <= whole + 1) continue;
    if (std::isfinite(*upper)) return std::lerp(*upper, value, place - static_cast<double>(whole));
    const double beyond = (1 - (rank / 100)) * count(weights);
    return beyond + 1e-9 >= static_cast<double>(whole + 1) ? value : *upper;
  }
  return upper;
}

}  // namespace replay
