#include "experiment/sweep.hpp"

#include "base/text.hpp"
#include "drive/stop_rules.hpp"
#include "report/experiment/sweep_report.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using Found = PointFinding;

/// Rows a second apart under this objective, with the TTFT and the lateness on top that `times`
/// gives each.
RunData run_under(std::string_view slo,
                  const std::function<std::pair<double, double>(uint32_t)>& times,
                  uint32_t rows = 100) {
  RunData run{.info = {.rules = {.min_coverage = 0, .slos = {parse_slo(slo)}}},
              .end = RunEnd{.started = rows},
              .selected = {.rows = rows, .last_due = (rows - 1) * 1s}};
  run.info.plan.whole = run.info.plan.selected = run.selected;
  for (uint32_t i = 0; i < rows; ++i) {
    const auto [ttft, lateness] = times(i);
    const Nanos start = i * 1s + from_ms(lateness);
    Record record{.index = i, .due = i * 1s, .start = start, .end = start + from_ms(ttft) + 1ms};
    record.metrics.set(Metric::ttft_from_due, ttft + lateness);
    record.metrics.set(Metric::lateness, lateness);
    run.add(record);
  }
  run.index();
  return run;
}

RunData steady_run(double ttft, double lateness, uint32_t rows = 100) {
  return run_under("ttft:p90=100", [&](uint32_t) { return std::pair(ttft, lateness); }, rows);
}

Sweep sweep_of(const std::vector<double>& loads, const std::function<RunData(double)>& run_at) {
  Sweep sweep;
  for (const double load : loads) sweep.add(place_at(sweep.axis, load), Result(run_at(load)));
  return sweep;
}

/// What a terminal shows, on one line.
std::string text_of(const Sweep& sweep) {
  std::string text = to_text(sweep_page({.sweeps = {sweep}}), {});
  replace_all(text, "\n ", "");
  replace_all(text, "\n", " ");
  while (contains(text, "  ")) replace_all(text, "  ", " ");
  return text;
}

Sweep search(const std::function<RunData(double)>& run_at) {
  Sweep sweep;
  while (const auto load = next_load(sweep.points, 0.05)) {
    REQUIRE(sweep.points.size() < 14);
    sweep.add(place_at(sweep.axis, *load), Result(run_at(*load)));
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
    return judge_run({}, Result(steady_run(ttft, lateness))).value().finding;
  };
  CHECK(finding(50, 10) == Found::passed);
  CHECK(finding(50, 60) == Found::client_late);
  CHECK(finding(150, 60) == Found::failed);
  CHECK(finding(150, 300) == Found::client_late);
  const Sweep sweep = search([](double load) { return steady_run(50, load > 2 ? 300 : 0); });
  CHECK(sweep.knee()->place.load == 2);
  CHECK(sweep.beyond_knee()->finding == Found::client_late);
}

TEST_CASE("a point passes only if its backlog does not grow, whatever its objective allows") {
  const auto finding = [](const std::function<double(uint32_t)>& ttft, double lateness = 0) {
    const auto times = [&](uint32_t row) { return std::pair(ttft(row), row * lateness); };
    return judge_run({}, Result(run_under("ttft:p99=1h", times))).value().finding;
  };
  // A row comes each second, so 20 ms more for each is an overload of 2%.
  CHECK(finding([](uint32_t row) { return 100 + (20.0 * row); }) == Found::failed);
  CHECK(finding([](uint32_t row) { return 100 + (5.0 * row); }) == Found::passed);
  const auto with_burst = [](uint32_t at) {
    return [at](uint32_t row) { return row >= at && row < at + 20 ? 15'000 : 100; };
  };
  CHECK(finding(with_burst(60)) == Found::passed);     // Its queue was worked off.
  CHECK(finding(with_burst(80)) == Found::too_short);  // The run ended before it could be.
  // A delay that has levelled off is no growing backlog, and a small one is no doubt either.
  CHECK(finding([](uint32_t row) { return row < 30 ? 100 : 3000; }) == Found::too_short);
  CHECK(finding([](uint32_t row) { return row < 30 ? 100 : 1000; }) == Found::passed);
  CHECK(finding([](uint32_t) { return 100; }, 2.5) == Found::passed);  // That lateness is ours.
}

TEST_CASE("a point that is short against its replies names a duration, and gives no capacity") {
  const auto run_at = [](double load) {
    return run_under("ttft:p99=1h", [&](uint32_t) { return std::pair(15'000 * load, 0); });
  };
  const Sweep sweep = sweep_of({1, 2}, run_at);
  CHECK(sweep.knee()->place.load == 1);
  CHECK_FALSE(sweep.capacity().load);
  CHECK(sweep.limit() == SweepLimit::duration);
  CHECK(text_of(sweep) == Has{"NOT MEASURED 1x passed. At 2x, the run is too short to tell"});
  CHECK(text_of(sweep) == Has{"--duration 310s"});  // Ten replies of 30 s, rounded up.
  CHECK_FALSE(next_load(sweep.points, 0.05));
}

TEST_CASE("a search at a rate takes enough rows to rule out chance") {
  const auto search_with = [](Arrivals arrivals, uint32_t rows) {
    Sweep sweep{.search = Search()};
    for (const double load : {1.0, 1.04}) {
      RunData run = steady_run(load == 1 ? 50 : 500, 0, rows);
      run.info.load.pacing = {.timing = Timing::rate, .rate = 1, .arrivals = arrivals};
      sweep.add(place_at(sweep.axis, load), Result(std::move(run)));
    }
    return sweep;
  };
  const Sweep few = search_with(Arrivals::poisson, 100);
  CHECK_FALSE(few.capacity().load);
  CHECK(text_of(few) == Has{"--duration 2000s"});
  CHECK(few.longer_places().size() == 2);  // The failure may be chance too.
  CHECK(search_with(Arrivals::poisson, 1700).capacity().load == 1);
  CHECK(search_with(Arrivals::constant, 100).capacity().load == 1);
}

TEST_CASE("a pass on under 50 rows counts only below a load that tells more") {
  const Sweep few = sweep_of({1, 64}, [](double) { return steady_run(50, 0, 49); });
  CHECK(few.knee() == nullptr);
  CHECK(text_of(few) == Has{"49 rows cannot show"});
  CHECK(next_load(few.points, 0.05) == 128);
  CHECK(sweep_of({1}, [](double) { return steady_run(50, 0); }).limit() == SweepLimit::none);
  CHECK(sweep_of({1, 64}, [](double) { return steady_run(50, 0, 50); }).knee()->place.load == 64);
  CHECK(sweep_of({1, 64}, [](double load) { return steady_run(load * 50, 0, 49); })
            .knee()
            ->place.load == 1);
}

TEST_CASE("a point during which the server was down sets no capacity") {
  const auto failing = [](Cause cause, size_t from, size_t count) {
    RunData run = steady_run(50, 0);
    run.info.rules.slos = {parse_slo("ttft:p100=100")};
    for (size_t i = from; i < from + count; ++i) run.storage[i].failure = {cause, "message"};
    return run;
  };
  const auto finding = [&](Cause cause, size_t from, size_t count) {
    return judge_run({}, Result(failing(cause, from, count))).value().finding;
  };
  CHECK(finding(Cause::connect, 40, 20) == Found::outage);
  CHECK(finding(Cause::cut_stream, 98, 2) == Found::outage);
  CHECK(finding(Cause::http_status, 40, 20) == Found::failed);
  const auto down_at_2 = [&](double load) {
    return load == 2 ? failing(Cause::connect, 40, 20) : steady_run(50, 0);
  };
  CHECK(text_of(sweep_of({1, 2}, down_at_2)) == Has{"AT LEAST 1x"});
  CHECK(sweep_of({1, 2}, down_at_2).limit() == SweepLimit::outage);
  CHECK(sweep_of({1, 2, 4}, down_at_2).knee()->place.load == 4);
}

TEST_CASE("a failure is in doubt below a pass, or just above a load with much to spare") {
  const auto doubted = [](const std::vector<double>& loads, double ttft_elsewhere) {
    return sweep_of(loads, [&](double load) {
             return steady_run(load == 2 ? 500 : ttft_elsewhere, 0);
           }).doubtful_failure() != nullptr;
  };
  CHECK(doubted({1, 2, 4}, 90));
  CHECK(doubted({1.9, 2}, 20));
  CHECK_FALSE(doubted({1.9, 2}, 90));
  CHECK_FALSE(doubted({1, 2}, 20));
}

TEST_CASE("a sweep says its base speed, and that its points play other rows") {
  const Sweep sweep = sweep_of({1, 2}, [](double load) {
    RunData run = steady_run(50, 0.0, static_cast<uint32_t>(100 * load));
    run.info.load.pacing.speed = 6 * load;
    for (Record& record : run.storage) {
      record.input_length = 100;
      record.metrics.set(Metric::ideal_cached, 10 * load);
    }
    return run;
  });
  CHECK(text_of(sweep) == Has{"On top of --speed 6, so 12x"});
  CHECK(text_of(sweep) ==
        Has{"100 at 1x and 200 at 2x, and the hit rate rises with them from 10% to 20%"});
}

TEST_CASE("with no objective and no streaming, the knee is found by latency") {
  const Sweep sweep = sweep_of({1, 2, 4}, [](double load) {
    RunData run = steady_run(0, 0);
    run.info.rules.slos.clear();
    run.info.load.body.stream = false;
    for (Record& record : run.storage) record.metrics.set(Metric::latency_from_ready, 100 * load);
    return run;
  });
  CHECK(sweep.knee()->place.load == 2);
  CHECK(text_of(sweep) == Has{"Latency p90 is over three times"});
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
