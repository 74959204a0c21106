#include "sweep/sweep.hpp"

#include "run/stop_rules.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using Found = SweepPoint::Finding;

/// 100 rows under this objective, with the TTFT and the lateness on top that `times` gives each.
RunData run_under(std::string_view slo, Nanos duration,
                  const std::function<std::pair<double, double>(uint32_t)>& times) {
  RunData run{.info = {.rules = {.min_coverage = 0, .slos = {parse_slo(slo)}}},
              .end = RunEnd{.started = 100},
              .selected = {.rows = 100}};
  run.selected.duration = duration;
  run.info.plan.whole = run.info.plan.selected = run.selected;
  for (uint32_t i = 0; i < 100; ++i) {
    const auto [ttft, lateness] = times(i);
    Record record{.index = i};
    record.metrics.set(Metric::ttft_from_due, ttft + lateness);
    record.metrics.set(Metric::lateness, lateness);
    run.add(record);
  }
  run.index();
  return run;
}

RunData steady_run(double ttft, double lateness) {
  return run_under("ttft:p90=100", 0s, [&](uint32_t) { return std::pair(ttft, lateness); });
}

Sweep search(const std::function<RunData(double)>& run_at) {
  Sweep sweep;
  while (const auto load = next_load(sweep.points, 0.05)) {
    REQUIRE(sweep.points.size() < 14);
    sweep.add({"", *load}, Result(run_at(*load)));
  }
  return sweep;
}

TEST_CASE("the search brackets and bisects the capacity, above 1 or below") {
  for (const double capacity : {0.07, 0.9, 1.0, 3.3, 40.0}) {
    const Sweep sweep =
        search([&](double load) { return steady_run(load <= capacity ? 50 : 500, 0); });
    CHECK(sweep.knee()->place.load <= capacity);
    CHECK(sweep.knee()->place.load >= capacity / 1.05);
    CHECK(sweep.beyond_knee()->finding == Found::failed);
  }
}

TEST_CASE("a point that the client's lateness lost is not counted against the server") {
  const auto finding = [](double ttft, double lateness) {
    return judge_point({}, Result(steady_run(ttft, lateness))).value().finding;
  };
  CHECK(finding(50, 10) == Found::passed);
  CHECK(finding(50, 60) == Found::client_late);
  CHECK(finding(150, 60) == Found::failed);
  CHECK(finding(150, 300) == Found::client_late);
  const Sweep sweep = search([](double load) { return steady_run(50, load > 2 ? 300 : 0); });
  CHECK(sweep.knee()->place.load == 2);
  CHECK(sweep.beyond_knee()->finding == Found::client_late);
}

TEST_CASE("a point is too short if its queue grew by a tenth of its length and by 250 ms") {
  const auto finding = [](Nanos duration, double last_ttft, double last_lateness = 0) {
    const auto times = [&](uint32_t row) {
      return row < 90 ? std::pair(800.0, 0.0) : std::pair(last_ttft, last_lateness);
    };
    return judge_point({}, Result(run_under("ttft:p99=1h", duration, times))).value().finding;
  };
  CHECK(finding(100ms, 1049) == Found::passed);
  CHECK(finding(100ms, 1051) == Found::too_short);
  CHECK(finding(10s, 1799) == Found::passed);
  CHECK(finding(10s, 1801) == Found::too_short);
  CHECK(finding(100ms, 1000, 90) == Found::passed);  // Our own lateness is not the server's queue.
}

TEST_CASE("a point stops once the server has missed more rows than the percentile leaves") {
  const auto rows_until_stop = [](double ttft, double lateness) {
    const RunData run = steady_run(ttft, lateness);
    StopRules rules(run.info, true);
    size_t count = 0;
    while (count < 100 && !rules.reason(false)) rules.count(*run.records[count++]);
    return count;
  };
  CHECK(rows_until_stop(150, 0) >= 11);
  CHECK(rows_until_stop(150, 0) <= 12);
  CHECK(rows_until_stop(50, 100) == 100);
}

}  // namespace

}  // namespace replay::test
