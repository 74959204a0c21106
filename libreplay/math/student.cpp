#include "math/student.hpp"

#include <cmath>

#include <boost/math/distributions/students_t.hpp>

#include "math/distribution.hpp"

namespace replay {
namespace {

double critical_t(size_t degrees_of_freedom, double confidence) {
  const boost::math::students_t distribution(static_cast<double>(degrees_of_freedom));
  return quantile(distribution, (1 + confidence) / 2);
}

}  // namespace

double Estimate::standard_error() const { return deviation / std::sqrt(count); }

std::optional<double> Estimate::margin() const {
  return count > 1 ? std::optional(critical_t * standard_error()) : std::nullopt;
}

std::optional<Estimate> estimate_mean(std::span<const double> values, double confidence) {
  const auto all = distribution_of({values.begin(), values.end()});
  if (!all) return std::nullopt;
  Estimate estimate{values.size(), all->mean, all->min, all->max};
  if (values.size() == 1) return estimate;
  const auto count = static_cast<double>(values.size());
  estimate.deviation = all->deviation * std::sqrt(count / (count - 1));
  estimate.critical_t = critical_t(values.size() - 1, confidence);
  return estimate;
}

std::optional<double> margin_of_difference(const Estimate& a, const Estimate& b,
                                           double confidence) {
  if (a.count + b.count < 3) return std::nullopt;
  const auto first = static_cast<double>(a.count);
  const auto second = static_cast<double>(b.count);
  const double variance =
      (((first - 1) * a.deviation * a.deviation) + ((second - 1) * b.deviation * b.deviation)) /
      (first + second - 2);
  return critical_t(a.count + b.count - 2, confidence) *
         std::sqrt(variance * ((1 / first) + (1 / second)));
}

}  // namespace replay
