#include "math/least_squares.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <cminpack.h>

#include "base/parallel.hpp"

namespace replay {
namespace {

struct MinpackProblem {
  const Residuals& residuals;
  std::span<const double> steps;
  std::vector<double> at_start;  // Until MINPACK has asked for them.
};

/// MINPACK asks for the residuals with a `job` of 1, and then for their slopes with one of 2.
int evaluate(void* context, int /*count*/, int parameters, const double* point, double* values,
             double* slopes, int /*stride*/, int job) {
  MinpackProblem& problem = *static_cast<MinpackProblem*>(context);
  const std::span here(point, static_cast<size_t>(parameters));
  if (job == 1) {
    std::ranges::copy(
        problem.at_start.empty() ? problem.residuals(here) : std::exchange(problem.at_start, {}),
        values);
    return 0;
  }
  // Central differences. A one-sided one shares its noise with the residuals at `point`, which
  // pushes every parameter towards that side.
  std::vector<std::vector<double>> sides(2 * here.size());
  in_parallel(sides.size(), [&](size_t side) {
    std::vector<double> moved(here.begin(), here.end());
    moved[side / 2] += (side % 2 == 0 ? 1 : -1) * problem.steps[side / 2];
    sides[side] = problem.residuals(moved);
  });
  for (size_t i = 0; i < here.size(); ++i) {
    const double step = problem.steps[i];
    const auto slope = [&](double above, double below) { return (above - below) / (2 * step); };
    slopes = std::ranges::transform(sides[2 * i], sides[(2 * i) + 1], slopes, slope).out;
  }
  return 0;
}

}  // namespace

double sum_of_squares(std::span<const double> values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

Minimum least_squares(const Residuals& residuals, std::vector<double> start,
                      std::span<const double> steps, int most_trials) {
  // It solves for the change, in which the first step may have a length of 1.
  const Residuals of_change = [&](std::span<const double> change) {
    std::vector<double> point = start;
    std::ranges::transform(point, change, point.begin(), std::plus());
    return residuals(point);
  };
  const size_t n = start.size();
  MinpackProblem problem{of_change, steps, residuals(start)};
  const size_t m = problem.at_start.size();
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
  return {start, sum_of_squares(values)};
}

}  // namespace replay
