#include <cmath>

#include <fmt/format.h>

#include "base/random.hpp"
#include "experiment/simulated.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

/// The same rows in every run, one a second. Its server drifts as a queue does, and `level` is how
/// slow it is in this run.
RunData noisy_run(uint64_t seed, uint64_t rows, double level = 1) {
  Random work(1);
  Random noise(seed);
  std::vector<MeasuredRow> measured;
  double drift = 0;
  for (uint32_t i = 0; i < rows; ++i) {
    drift = (0.8 * drift) + (0.05 * (noise.uniform() - 0.5));
    const double ttft =
        work.log_normal(100, 0.3) * level * std::exp(drift) * noise.log_normal(1, 0.08);
    measured.push_back({i < 10 ? "chat" : "rag", ttft});
  }
  return run_of_rows(measured);
}

/// Only the gate's own figure is estimated, which is far quicker than a whole comparison.
GateResult judged(const Sides& sides, std::string_view text) {
  const Gate gate = parse_gate(text);
  const auto pairs = pair_rows(sides.a.front()->run, sides.b.front()->run);
  return judge_gate(gate, estimate_change(sides, pairs, gate.measure, std::nullopt), sides);
}

struct Tally {
  int same_passed = 0;
  int slower_passed = 0;
};

/// Each pair begins with runs that are too short, and then has the length that the gate asks for.
/// `judge` takes a seed, that length, and how slow B is.
Tally gate_pairs(int pairs, uint64_t first_length,
                 const std::function<GateResult(uint64_t, uint64_t, double)>& judge) {
  Tally tally;
  for (uint64_t seed = 0; std::cmp_less(seed, pairs); ++seed) {
    const GateResult first = judge(seed, first_length, 1);
    const uint64_t asked = first.rows_needed.value_or(first.repeats_needed.value_or(first_length));
    // A pair that already passed asks for nothing more.
    tally.same_passed +=
        first.passed == true || judge(seed + 1000, asked, 1).passed == true ? 1 : 0;
    tally.slower_passed += judge(seed + 2000, asked, 1.1).passed == true ? 1 : 0;
    tally.slower_passed += judge(seed + 3000, first_length, 1.1).passed == true ? 1 : 0;
  }
  return tally;
}

TEST_CASE("on the rows that it asks for, a 5% gate passes the same server and no slower one" *
          slow()) {
  const int pairs = is_instrumented() ? 3 : 100;
  const Tally tally = gate_pairs(pairs, 40, [](uint64_t seed, uint64_t rows, double level) {
    const Result a(noisy_run(2 * seed, rows));
    const Result b(noisy_run((2 * seed) + 1, rows, level));
    return judged({{&a}, {&b}}, "ttft:p50=5%");
  });
  CHECK(tally.same_passed >= 0.95 * pairs);
  CHECK(tally.slower_passed == 0);
}

TEST_CASE("so it does on the repeats that it asks for, while the machine drifts" * slow()) {
  const int pairs = is_instrumented() ? 3 : 100;
  const Tally tally = gate_pairs(pairs, 3, [](uint64_t seed, uint64_t repeats, double level) {
    Random machine(seed);
    Results results;
    Sides sides{.took_turns = true};
    for (uint64_t round = 0; round < repeats; ++round) {
      const double drift = machine.log_normal(1, 0.2);
      for (Runs* side : {&sides.a, &sides.b}) {
        const double own = drift * machine.log_normal(1, 0.005) * (side == &sides.b ? level : 1);
        side->push_back(&results.emplace_back(noisy_run(machine.below(UINT32_MAX), 60, own)));
      }
    }
    return judged(sides, "ttft:p50=5%");
  });
  CHECK(tally.same_passed >= 0.95 * pairs);
  CHECK(tally.slower_passed == 0);
}

TEST_CASE("so it does for a simulated queue whose arrivals differ from run to run" * slow()) {
  const int pairs = is_instrumented() ? 2 : 100;
  const Tally tally = gate_pairs(pairs, 100, [](uint64_t seed, uint64_t rows, double level) {
    const auto flags = [&](uint64_t side) {
      return fmt::format("--isl 200 --osl 8 --rate 20 --max-rows {} --schedule-seed {}", rows,
                         (2 * seed) + side);
    };
    const Result a = simulated(flags(0), {.token_us = 50});
    const Result b = simulated(flags(1), {.floor_ms = 10 * level, .token_us = 50 * level});
    return judged({{&a}, {&b}}, "e2e:p50=5%");
  });
  CHECK(tally.same_passed >= 0.95 * pairs);
  CHECK(tally.slower_passed == 0);
}

RunData with_change(RunData run, const std::function<void(Record&)>& change) {
  for (Record& record : run.storage) change(record);
  return run;
}

TEST_CASE("ten pairs that are all far slower fail a gate, and are never an improvement") {
  const auto with_itl = [](Record& record) { record.metrics.set(Metric::itl, 10); };
  const Result a(with_change(noisy_run(1, 60), with_itl));
  const Result b(with_change(noisy_run(1, 60), [](Record& record) {
    record.metrics.set(Metric::itl, 5);
    if (record.kind == "chat")
      record.metrics.set(Metric::ttft, *record.metrics[Metric::ttft] * (8 << record.index));
  }));
  const Comparison comparison = compared(a, b, {"chat:ttft:p50=10%", "chat:ttft:p99=10%"});
  CHECK(comparison.gates[0].passed == false);
  CHECK(comparison.gates[1].passed == false);
  CHECK(comparison.kinds.front().finding() == Change::Finding::regression);

  const Change better{{Measure::What::itl, 50}, 10, 5, -0.5, Interval{-0.6, -0.4}};
  const Change unsure{{Measure::What::ttft, 50}, 10, 314, 30.4, Interval{-0.1, 90}};
  CHECK(GroupChanges{.pairs = 10, .changes = {unsure, better}}.finding() ==
        Change::Finding::inconclusive);
}

TEST_CASE("a request that failed is infinitely slow") {
  const auto failing = [](uint64_t one_in) {
    return Result(with_change(noisy_run(1, 400), [&](Record& record) {
      if (record.index % one_in != 0) return;
      record.failure = Failure{Cause::timeout, "message"};
      record.metrics.clear(Metric::ttft);
    }));
  };
  const Result whole(noisy_run(1, 400));
  const Result lossy = failing(20);
  const Comparison worse = compared(whole, lossy, {"ttft:p99=50%", "ttft=50%", "ttft:p50=10%"});
  CHECK(worse.gates[0].passed == false);
  CHECK(worse.gates[1].passed == false);
  CHECK(worse.gates[2].passed == true);
  // Against an infinitely slow A, anything would pass.
  CHECK(compared(lossy, whole, {"ttft=50%"}).gates[0].reason == Has{"A has enough of them"});

  const Result unsound = failing(2);
  const Comparison half = compared(whole, unsound, {"ttft:p50=3%", "ttft:p10=50%"});
  CHECK(half.gates[0].passed == false);
  CHECK(half.gates[1].reason == Has{"B is not sound"});
  CHECK(compared(unsound, whole, {"ttft:p10=50%"}).gates[0].reason == Has{"A is not sound"});
}

TEST_CASE("throughput and goodput are gated in the steady window") {
  const std::string flags = "--isl 16 --osl 50 --concurrency 8 --duration 20 --slo e2e=530";
  const Result base = simulated(flags);
  const auto outcome = [&](double floor_ms, const char* gate) {
    return compared(base, simulated(flags, {floor_ms}), {gate}).gates.front();
  };
  CHECK(outcome(11, "throughput=5%").passed == false);
  CHECK(outcome(11, "throughput=5%").change.change == doctest::Approx(-1.0 / 11).epsilon(0.001));
  CHECK(outcome(10.2, "throughput=5%").passed == true);
  CHECK(outcome(9, "throughput=5%").passed == true);
  CHECK(outcome(10.2, "goodput=5%").passed == true);
  CHECK(outcome(10.45, "throughput=5%").passed == true);
  CHECK(outcome(10.45, "goodput=5%").passed == false);  // 51 steps now take over 530 ms.

  const Result brief = simulated("--isl 16 --osl 50 --concurrency 8 --max-rows 8");
  CHECK(compared(brief, brief, {"throughput=5%"}).gates[0].reason == Has{"no steady window"});
  CHECK(error_of([&] { compared(brief, brief, {"goodput=5%"}); }) ==
        Has{"needs the same objectives"});
}

}  // namespace
}  // namespace replay::test
