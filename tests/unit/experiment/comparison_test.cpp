#include "experiment/compare/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "base/random.hpp"
#include "experiment/simulated.hpp"
#include "math/bootstrap.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using Finding = Change::Finding;

/// Rows of the same work in every run, on a server whose slowness drifts, as a queue's does.
RunData drifting_run(uint64_t seed, double slowdown, uint32_t rows = 2000,
                     double drift_size = 0.03) {
  Random work(1);
  Random noise(seed);
  std::vector<MeasuredRow> measured;
  double drift = 0;
  for (uint32_t i = 0; i < rows; ++i) {
    drift = (0.95 * drift) + (drift_size * (noise.uniform() - 0.5));
    const double size = work.log_normal(100, 0.8);
    const double ttft = size * slowdown * std::exp(drift) * noise.log_normal(1, 0.1);
    measured.push_back({i % 2 == 0 ? "chat" : "rag", ttft});
  }
  return run_of_rows(measured);
}

Change ttft_change(const GroupChanges& group, double rank) {
  return *std::ranges::find(group.changes, Measure{Measure::What::ttft, rank}, &Change::measure);
}

TEST_CASE("two runs from one distribution are unchanged, and a 20% slower one is a regression" *
          slow()) {
  const Result base(drifting_run(1, 1));
  const Comparison same = compared(base, Result(drifting_run(2, 1)), {"ttft:p90=10%"});
  for (const double rank : {50, 90})
    CHECK(ttft_change(same.overall, rank).finding() == Finding::unchanged);
  CHECK(ttft_change(same.overall, 99).finding() == Finding::inconclusive);
  CHECK(same.overall.finding() == Finding::unchanged);
  CHECK(same.gates[0].passed == true);

  const Result slow(drifting_run(2, 1.2));
  const Comparison worse = compared(base, slow, {"ttft:p90=10%", "rag:ttft=30%"});
  const Change median = ttft_change(worse.overall, 50);
  CHECK(median.finding() == Finding::regression);
  CHECK(median.interval.value().low < 0.2);
  CHECK(median.interval.value().high > 0.2);
  CHECK(ttft_change(worse.kinds.at(1), 50).finding() == Finding::regression);
  CHECK(worse.gates[0].passed == false);
  CHECK(worse.gates[1].passed == true);
  CHECK(ttft_change(compared(slow, base, {}).overall, 50).finding() == Finding::improvement);
}

TEST_CASE("an interval allows for drift, and a change inside 2% does not count" * slow()) {
  double largest = 0;
  for (uint64_t seed = 10; seed < 18; ++seed) {
    const Comparison same = compared(Result(drifting_run(seed, 1, 1000, 0.4)),
                                     Result(drifting_run(seed + 100, 1, 1000, 0.4)), {});
    const Change median = ttft_change(same.overall, 50);
    CHECK((median.finding() == Finding::unchanged || median.finding() == Finding::inconclusive));
    largest = std::max(largest, std::abs(median.change.value()));
  }
  CHECK(largest > 0.1);  // The drift alone moves the median that far.
  const Comparison slight =
      compared(Result(drifting_run(3, 1, 300)), Result(drifting_run(3, 1.015, 300)), {});
  CHECK(ttft_change(slight.overall, 50).interval.value().low > 0.01);
  CHECK(ttft_change(slight.overall, 50).finding() == Finding::unchanged);
  CHECK(ttft_change(slight.kinds.at(0), 99).finding() == Finding::unknown);  // 150 rows.
}

TEST_CASE("an interval that takes in no change and a large one is inconclusive" * slow()) {
  const Change wide{.change = 2.215, .interval = Interval{-0.4, 4}};
  CHECK(wide.finding() == Finding::inconclusive);
  CHECK(Change{.change = 0.01, .interval = Interval{-0.05, 0.07}}.finding() == Finding::unchanged);
  const Comparison noisy = compared(Result(drifting_run(10, 1, 1000, 0.4)),
                                    Result(drifting_run(110, 1, 1000, 0.4)), {"ttft:p50=1%"});
  CHECK(noisy.overall.finding() == Finding::inconclusive);
  CHECK(error_of([&] { CHECK(noisy.passes_gates()); }) == Has{"rows would tell"});
}

TEST_CASE("a weighted percentile is that of the repeated values") {
  BlockBootstrap bootstrap(37);
  Random random(5);
  WeightedValues weighted;
  std::vector<double> values;
  for (size_t row = 0; row < 37; ++row) weighted.add(row, values.emplace_back(random.uniform()));
  weighted.sort();
  for (int round = 0; round < 20; ++round) {
    const Weights weights = bootstrap.resample();
    std::vector<double> repeated;
    for (size_t row = 0; row < 37; ++row)
      repeated.insert(repeated.end(), static_cast<size_t>(weights[row]), values[row]);
    std::ranges::sort(repeated);
    CHECK(repeated.size() == 37);
    for (const double rank : {1, 50, 90, 100})
      CHECK(weighted.percentile(weights, rank).value() ==
            doctest::Approx(percentile_of(repeated, rank)));
  }
}

TEST_CASE("a gate needs a known metric and a percentage") {
  CHECK(error_of([] { parse_gate("ttft:p90=10"); }) == Has{"write it as 10%"});
  CHECK(error_of([] { parse_gate("speed=1%"); }) == Has{"'speed' is not a metric"});
  CHECK(error_of([] { parse_gate("errors:p50=1%"); }) == Has{"no percentiles"});
}

TEST_CASE("runs are labelled by the ends of their paths that differ") {
  using Names = std::vector<std::string>;
  CHECK(labels_of({"/x/a/", "/x/b"}) == Names{"a", "b"});
  CHECK(labels_of({"/x/a/artifacts", "/x/b/artifacts"}) == Names{"a", "b"});
  CHECK(labels_of({"/x/a", "/y/a", "/y/b"}) == Names{"x/a", "y/a", "y/b"});
  CHECK(labels_of({"/x/a", "/x/a"}) == Names{"a", "a"});
}

}  // namespace

}  // namespace replay::test
