#pragma once

#include <functional>
#include <span>
#include <vector>

namespace replay {

/// Gives the same number of values each time, and no fewer than there are parameters. Several
/// threads call it at once.
using Residuals = std::function<std::vector<double>(std::span<const double>)>;

double sum_of_squares(std::span<const double> values);

struct Minimum {
  std::vector<double> point;
  double sum_of_squares = 0;
};

/// The parameters near `start` with the least sum of squares, by MINPACK's Levenberg-Marquardt.
/// Slopes are taken over `steps` either way, one for each parameter, so the function need not be
/// smooth on a finer scale. It tries at most `most_trials` points besides those.
Minimum least_squares(const Residuals& residuals, std::vector<double> start,
                      std::span<const double> steps, int most_trials);

}  // namespace replay
