#include "math/least_squares.hpp"

#include <algorithm>
#include <numeric>

#include <cminpack.h>

namespace replay {
namespace {

struct MinpackProblem {
  const Residuals& residuals;
  std::span<const double> steps;
};

/// MINPACK asks for the residuals with a `job` of 1, and then for their slopes with one of 2.
int evaluate(void* context, int /*count*/, int parameters, const double* point, double* values,
             double* slopes, int /*stride*/, int job) {
  const MinpackProblem& problem = *static_cast<const MinpackProblem*>(context);
  const std::span here(point, static_cast<size_t>(parameters));
  if (job == 1) {
    std::ranges::copy(problem.residuals(here), values);
    return 0;
  }
  // Central differences. A one-sided one shares its noise with the residuals at `point`, which
  // pushes every parameter towards that side.
  for (size_t i = 0; i < here.size(); ++i) {
    const auto moved_by = [&](double change) {
      std::vector<double> moved(here.begin(), here.end());
      moved[i] += change;
      return problem.residuals(moved);
    };
    const double step = problem.steps[i];
    const auto slope = [&](double above, double below) { return (above - below) / (2 * step); };
    slopes = std::ranges::transform(moved_by(step), moved_by(-step), slopes, slope).out;
  }
  return 0;
}

}  // namespace

double sum_of_squares(std::span<const double> values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

std::vector<double> least_squares(const Residuals& residuals, std::vector<double> start,
                                  std::span<const double> steps, int most_trials) {
  // It solves for the change, in which the first step may have a length of 1.
  const Residuals of_change = [&](std::span<const double> change) {
    std::vector<double> point = start;
    std::ranges::transform(point, change, point.begin(), std::plus());
    return residuals(point);
  };
  const size_t n = start.size();
  const size_t m = residuals(start).size();
  MinpackProblem problem{of_change, steps};
  std::vector<double> change(n);
  std::vector<double> values(m);
  std::vector<double> slopes(m * n);
  std::vector<double> scales(n, 1);
  std::vector<double> work((4 * n) + m);
  std::vector<int> pivots(n);
  int evaluations = 0;
  int slope_evaluations = 0;
  constexpr int with_given_scales = 2;
  lmder(evaluate, &problem, static_cast<int>(m), static_cast<int>(n), change.data(), values.data(),
        slopes.data(), static_cast<int>(m), 1e-4, 1e-4, 0, most_trials + 1, scales.data(),
        with_given_scales, 1, 0, &evaluations, &slope_evaluations, pivots.data(), work.data(),
        &work[n], &work[2 * n], &work[3 * n], &work[4 * n]);
  std::ranges::transform(start, change, start.begin(), std::plus());
  return start;
}

}  // namespace replay
