#include <fmt/format.h>

#include "drive/simulated/simulate.hpp"
#include "experiment/simulated.hpp"
#include "schedule/virtual_run.hpp"
#include "support.hpp"

// Every step of the model takes 10 ms, so N running requests make 100 N tokens a second.

namespace replay::test {
namespace {

using doctest::Approx;

double steady_rate(const Result& result, const Naming& name = total::output_rate) {
  return result.summary.steady.overall.figures.scalar(name).value();
}

double leading_ttft(const Result& result, int rank) {
  return result.summary.leading().overall.figures.percentile(Metric::ttft, rank).value();
}

TEST_CASE("a closed loop's steady throughput is within 2% for any spread of reply lengths") {
  for (const int users : {1, 3, 8, 32}) {
    for (const int spread : {0, 30, 250, 1000}) {
      for (const std::string& end :
           {fmt::format("--max-rows {}", 10 * users),
            std::string("--duration 60 --grace-period 0 --max-error-rate 1"),
            std::string("--duration 90 --ramp 30")}) {
        const std::string flags = fmt::format(
            "--isl 16 --osl 300 --osl-stddev {} --concurrency {} {}", spread, users, end);
        INFO(flags);
        CHECK(steady_rate(simulated(flags)) == Approx(100 * users).epsilon(0.02));
      }
    }
  }
}

TEST_CASE("the window leaves out the opening burst, and users do not move in step") {
  const FlatModel model{.token_us = 25};  // A prompt takes 100 ms.
  const std::string flags = "--isl 4000 --osl 300 --concurrency 32 --duration 1m";
  const Result alike = simulated(flags + " --slo ttft:p99=500", model);
  CHECK(alike.summary.overall.figures.percentile(Metric::ttft, 99) > 1500);
  CHECK(leading_ttft(alike, 99) < 350);
  CHECK(alike.summary.verdict.is_valid());
  CHECK(alike.summary.delivery.slots.value().working() == Approx(32));
  CHECK(leading_ttft(alike, 50) ==
        Approx(leading_ttft(simulated(flags + " --osl-stddev 60", model), 50)).epsilon(0.05));

  RunSpec as_aiperf = simulation_of(flags, model);
  as_aiperf.may_spread_users = false;
  CHECK(leading_ttft(Result(simulate_in_memory(as_aiperf)), 50) > 300);
  CHECK(leading_ttft(simulated(flags + " --ramp 100ms", model), 50) < 150);
}

TEST_CASE("a cold server's slow first replies do not keep the users paused for as long again") {
  const LoadedTrace loaded = load_text(R"({"timestamp":0,"input_length":1,"output_length":1})");
  Scheduler scheduler(loaded.trace, {.timing = Timing::closed_loop,
                                     .duration = 100s,
                                     .concurrency = 8,
                                     .spreads_users = true,
                                     .loop = true});
  VirtualRun run(scheduler, [](const Dispatch& sent) { return sent.due == 0ns ? 40s : 1s; });
  std::vector<Nanos> times;
  while (const auto sent = run.next()) {
    if (sent->due >= 43s && sent->due < 44s) times.push_back(sent->due);
  }
  REQUIRE(times.size() == 8);
  for (size_t i = 1; i < times.size(); ++i) CHECK(times[i] - times[i - 1] == 125ms);
  CHECK(scheduler.sent() <= 8 + (8 * 60));  // The first pauses, once over, add no users.
}

TEST_CASE("a rate's window begins once a reply has had time to end, and ends with the load") {
  const std::string flags = "--isl 16 --osl 500 --arrivals constant --duration 60 --max-running 50";
  const Result light = simulated(flags + " --rate 5");
  CHECK(to_seconds(light.summary.window.span.value().from) == Approx(5).epsilon(0.01));
  CHECK(light.summary.window.span.value().to == 60s);
  CHECK(steady_rate(light) == Approx(2500).epsilon(0.002));
  CHECK(steady_rate(light, total::request_rate) == Approx(5).epsilon(0.002));
  CHECK(light.summary.backlog.sustained == true);

  CHECK(simulated(flags + " --rate 5 --concurrency 40 --ramp 10").summary.window.span.value().from >
        15s);

  const Result heavy = simulated(flags + " --rate 12");  // 50 places of 5 s take 10 a second.
  CHECK(steady_rate(heavy, total::request_rate) == Approx(10).epsilon(0.005));
  CHECK(heavy.summary.backlog.sustained == false);
  CHECK(simulated(flags + " --rate 12 --concurrency 40").summary.backlog.sustained == false);
}

TEST_CASE("a run with no steady window says why, and leads with the whole run") {
  const Result one_wave = simulated("--isl 16 --osl 100 --concurrency 8 --max-rows 12");
  CHECK(one_wave.summary.window.reason == Has{"with 8 users"});
  CHECK(&one_wave.summary.leading() == &one_wave.summary);
  const Result brief = simulated("--isl 16 --osl 6000 --rate 1 --duration 30");
  CHECK(brief.summary.window.reason == "the load lasted 30 s, and a long reply takes 60 s");
  CHECK_FALSE(brief.summary.backlog.sustained);
}

TEST_CASE("a trace at its own times keeps its bursts and its rare kinds in its latencies") {
  const Scratch scratch;
  std::string rows;
  for (int row = 0; row < 140; ++row) {
    rows += fmt::format(R"({{"timestamp":{},"input_length":16,"output_length":100,"kind":"{}"}})"
                        "\n",
                        std::max(row - 39, 0) * 500, row == 20 ? "rare" : "chat");
  }
  const std::string flags = scratch.write("rows.jsonl", rows).string() + " --max-running 10";
  const Result timed = simulated(flags + " --slo ttft:p90=1s");
  CHECK(timed.summary.steady.overall.figures.distribution(naming(Metric::ttft))->count == 140);
  CHECK(timed.summary.slos.front().rows == 140);
  CHECK_FALSE(timed.summary.slos.front().holds());
  CHECK(timed.summary.backlog.sustained == true);

  // The rare kind's only row is in the opening, and must not pass for lack of rows.
  const Result loop = simulated(flags + " --closed-loop --concurrency 25 --slo rare:ttft:p50=1s");
  CHECK(loop.summary.window.span);
  CHECK_FALSE(loop.summary.slos.front().holds());
}

TEST_CASE("tokens count when they arrived, also around a pause in the middle of a reply") {
  RunData run{.end = RunEnd{.started = 1}, .selected = {.rows = 1}};
  Record record{.end = 10s};
  for (int token = 1; token <= 200; ++token)
    record.chunks.emplace_back((token * 10ms) + (token > 100 ? 8s : 0s));
  record.metrics.set(Metric::output_tokens, 400);
  run.add(record);
  run.index();
  const Result result(std::move(run));
  REQUIRE(result.breakdown.windows.size() == 10);
  for (const Window& window : result.breakdown.windows) {
    const double expected = window.start == 0s || window.start == 9s ? 200 : 0;
    CHECK(std::abs(window.figures.scalar(total::output_rate).value() - expected) <=
          6);  // Three chunks of 200.
  }
}

}  // namespace
}  // namespace replay::test
