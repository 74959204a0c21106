#include "math/plane_fit.hpp"

#include <cmath>

#include "support.hpp"

namespace replay::test {
namespace {

std::array<PlaneFit::Slope, 2> slopes_of(double a, double b, double z_step) {
  PlaneFit fit;
  for (const double x : {0, 1, 2, 3}) {
    for (const double z : {7.0, 7 + z_step}) fit.add(x, z, 5 + (a * x) + (b * z));
  }
  return fit.centered().slopes();
}

}  // namespace

TEST_CASE("a plane's slopes are found, unless one is negative or its variable is constant") {
  const auto both = slopes_of(2, 3, 1);
  CHECK(both[0].value == doctest::Approx(2));
  CHECK(both[1].value == doctest::Approx(3));
  CHECK(both[0].error < 1e-6);
  for (const auto& [x, z] : {slopes_of(2, -3, 1), slopes_of(2, 3, 0)}) {
    CHECK(x.value == doctest::Approx(2));
    CHECK(z.value == 0);
    CHECK(std::isinf(z.error));
  }
}

}  // namespace replay::test
