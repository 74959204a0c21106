#include "math/distribution.hpp"

#include "base/random.hpp"
#include "support.hpp"

namespace replay::test {

TEST_CASE("percentiles interpolate, and the deviation is the population's") {
  const Distribution values = distribution_of({9, 1}).value_or(Distribution());
  CHECK(values.percentile(25) == 3);
  CHECK(values.percentile(90) == doctest::Approx(8.2));
  CHECK(values.deviation == 4);
  CHECK(values.sum == 10);
  CHECK_FALSE(distribution_of({}).has_value());
}

TEST_CASE("past a million durations, a pool's percentiles are within 0.1%" * slow()) {
  Random random(5);
  DurationPool pool;
  std::vector<double> values;
  for (int i = 0; i < 1'100'000; ++i) {
    const Nanos duration(random.next() >> (20 + random.below(44)));
    pool.add(duration);
    values.push_back(to_ms(duration));
  }
  const Distribution exact = distribution_of(values).value_or(Distribution());
  const Distribution pooled = pool.distribution().value_or(Distribution());
  for (const int rank : percentile_ranks) {
    CHECK(std::abs(pooled.percentile(rank) - exact.percentile(rank)) <=
          0.001 * exact.percentile(rank));
  }
  CHECK(pooled.count == 1'100'000);
  CHECK(pooled.max == exact.max);
  CHECK(pooled.mean == doctest::Approx(exact.mean).epsilon(1e-9));
  CHECK(pooled.deviation == doctest::Approx(exact.deviation).epsilon(1e-9));
}

}  // namespace replay::test
