#include "math/least_squares.hpp"

#include <bit>
#include <cmath>

#include "base/hash.hpp"
#include "support.hpp"

namespace replay::test {

TEST_CASE("least squares finds a curve's constants, and leaves one that has no effect") {
  const Residuals residuals = [](std::span<const double> constants) {
    std::vector<double> errors;
    for (const double x : {0.0, 0.5, 1.0, 1.5, 2.0})
      errors.push_back((constants[0] * std::exp(constants[1] * x)) - (3 * std::exp(-0.7 * x)));
    return errors;
  };
  const std::vector<double> found =
      least_squares(residuals, {1, 0, 5}, std::vector(3, 1e-6), 50).point;
  CHECK(found[0] == doctest::Approx(3).epsilon(1e-3));
  CHECK(found[1] == doctest::Approx(-0.7).epsilon(1e-3));
  CHECK(found[2] == 5);
}

TEST_CASE("noise in the residuals pushes a parameter to neither side") {
  double sum = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Residuals noisy = [&](std::span<const double> point) {
      std::vector<double> errors(400);
      for (uint64_t i = 0; i < errors.size(); ++i) {
        const uint64_t draw = hash_numbers({seed, i, std::bit_cast<uint64_t>(point[0])}) % 1001;
        errors[i] = point[0] + (static_cast<double>(draw) / 1000) - 0.5;
      }
      return errors;
    };
    sum += least_squares(noisy, {1}, std::vector{0.3}, 5).point[0];
  }
  CHECK(std::abs(sum / 20) < 0.1);
}

}  // namespace replay::test
