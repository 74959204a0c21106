#include "math/least_squares.hpp"

#include <cmath>

#include "support.hpp"

namespace replay::test {

TEST_CASE("least squares finds a curve's constants, and leaves one that has no effect") {
  const Residuals residuals = [](std::span<const double> constants) {
    std::vector<double> errors;
    for (const double x : {0.0, 0.5, 1.0, 1.5, 2.0})
      errors.push_back((constants[0] * std::exp(constants[1] * x)) - (3 * std::exp(-0.7 * x)));
    return errors;
  };
  const std::vector<double> found = least_squares(residuals, {1, 0, 5}, std::vector(3, 1e-6), 50);
  CHECK(found[0] == doctest::Approx(3).epsilon(1e-3));
  CHECK(found[1] == doctest::Approx(-0.7).epsilon(1e-3));
  CHECK(found[2] == 5);
}

}  // namespace replay::test
