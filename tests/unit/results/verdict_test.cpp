#include "results/verdict/verdict.hpp"

#include <algorithm>

#include "base/random.hpp"
#include "base/text.hpp"
#include "results/figures.hpp"
#include "results/summary.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

/// One row a second, each served with two tokens, until `change` says otherwise.
RunData make_run(int seconds, const std::function<void(int, Record&)>& change = {},
                 const RunInfo& info = {}) {
  const auto rows = static_cast<uint64_t>(seconds) + 1;

  RunData run{.info = info, .end = RunEnd{.time = seconds * 1s + 1s, .started = rows}};
  run.selected = {rows, 0, seconds * 1s, info.load.pacing.duration.value_or(seconds * 1s)};
  for (int second = 0; second <= seconds; ++second) {
    Record record{.input_length = 100,
                  .start = second * 1s,
                  .end = second * 1s + 200ms,
                  .chunks = {100ms, 200ms}};
    record.metrics.set(Metric::ttft, 100);
    record.metrics.set(Metric::lateness, 0.1);
    if (change) change(second, record);
    run.selected.input_tokens += record.input_length;
    run.add(record);
  }
  run.index();
  return run;
}

void fail_with(Cause cause, Record& record) {
  record.failure = {cause, "message"};
  record.chunks.clear();
  record.end = record.start;
}

Check check(const RunData& run, std::string_view name) {
  const Verdict verdict = summarize(run).verdict;
  const auto found = std::ranges::find(verdict.checks, name, &Check::name);
  REQUIRE(found != verdict.checks.end());
  return *found;
}

std::string failed_checks(const RunData& run) {
  std::vector<std::string> names;
  for (const Check& each : summarize(run).verdict.checks) {
    if (!each.passed) names.push_back(each.name());
  }
  return join(names, " ");
}

std::string warnings(const RunData& run) { return join(summarize(run).verdict.warnings, "\n"); }

}  // namespace

TEST_CASE("a run that was served is valid, with no warning") {
  const RunData run = make_run(100);
  CHECK(summarize(run).verdict.is_valid());
  CHECK(warnings(run).empty());
}

TEST_CASE("an hour's trace under a duration of 3900 s fails coverage with the true ratio") {
  const RunData run = make_run(3600, {}, {.load = {.pacing = {.duration = 3900s}}});
  CHECK(failed_checks(run) == "coverage");
  CHECK(check(run, "coverage").observed.value_or(0) == doctest::Approx(3600.2 / 3900));
  CHECK(summarize(run).coverage.ttft == doctest::Approx(3600.1 / 3900));
  CHECK(failed_checks(
            make_run(3600, {},
                     {.load = {.pacing = {.duration = 3900s}}, .rules = {.min_coverage = 0}}))
            .empty());
}

TEST_CASE("where the duration cuts a trace in a lull, the last due time is enough") {
  RunData run = make_run(10, {}, {.load = {.pacing = {.duration = 30s}}});
  run.selected.cut = true;
  CHECK(failed_checks(run).empty());
}

TEST_CASE("a silence in mid-run is a stall, whether requests wait or fail") {
  const auto hang = [](int seconds) {
    return make_run(1000, [=](int second, Record& record) {
      if (second < 100 || second >= 100 + seconds) return;
      record.chunks = {(100 + seconds - second) * 1s};
      record.end = record.start + record.chunks.back();
    });
  };
  CHECK(check(hang(30), "stall").observed == 0);
  CHECK(failed_checks(hang(40)).empty());
  CHECK(warnings(hang(40)) == Has{"no token came for 40 s, from 1:40 to 2:20"});
  CHECK(failed_checks(hang(60)) == "stall");

  const RunData dead = make_run(1000, [](int second, Record& record) {
    if (second >= 100 && second < 160) fail_with(Cause::connect, record);
  });
  CHECK(failed_checks(dead) == "stall");
  CHECK(warnings(dead) == Has{"outage: 60 requests in a row could not connect, from 1:40 to 2:39"});
}

TEST_CASE("a gap inside the only stream is a stall, and a lull in the trace is not") {
  const auto one_long_gap = [](int /*second*/, Record& record) {
    record.chunks = {1s, 41s};
    record.end = 41s;
  };
  CHECK(check(make_run(0, one_long_gap), "stall").observed == 40);
  CHECK_FALSE(check(make_run(0, one_long_gap, {.load = {.body = {.stream = false}}}), "stall")
                  .observed.has_value());
  const RunData lull = make_run(2, [](int second, Record& record) {
    record.start = second * 100s;
    record.end = record.start + 200ms;
    if (second == 1) fail_with(Cause::http_status, record);
  });
  CHECK(check(lull, "stall").observed == 0);
}

TEST_CASE("a request that never answers is an error, and no stall") {
  const auto hanging = [](int from, int to) {
    return make_run(199, [=](int second, Record& record) {
      if (second < from || second > to) return;
      fail_with(Cause::timeout, record);
      record.end += 300s;
    });
  };
  CHECK(failed_checks(hanging(100, 100)).empty());
  CHECK(failed_checks(hanging(199, 199)).empty());
  CHECK(failed_checks(hanging(195, 199)) == "stall");
}

TEST_CASE("the check workload allows for a chat template") {
  const auto adding = [](double tokens, std::optional<int64_t> probed) {
    return failed_checks(make_run(9,
                                  [=](int /*second*/, Record& record) {
                                    record.metrics.set(Metric::usage_prompt, 100 + tokens);
                                  },
                                  {.server = {.template_tokens = probed}}));
  };
  CHECK(adding(40, 40).empty());
  CHECK(adding(40, std::nullopt).empty());
  CHECK(adding(40, 8) == "workload");
  CHECK(adding(-40, std::nullopt) == "workload");
  const auto two_templates = [](int second, Record& record) {
    record.url_index = second % 2 == 0 ? 0 : 1;
    record.metrics.set(Metric::usage_prompt, 100 + (60 * record.url_index));
  };
  CHECK(failed_checks(
            make_run(9, two_templates, {.server = {.urls = {"a", "b"}, .template_tokens = 60}}))
            .empty());
}

TEST_CASE("a 502 is an outage only while nothing else is served") {
  const auto with_502s = [](Nanos latency) {
    return warnings(make_run(99, [=](int second, Record& record) {
      record.end = record.start + latency;
      if (second < 50 || second > 53) return;
      fail_with(Cause::http_status, record);
      record.failure.value().code = 502;
    }));
  };
  CHECK(with_502s(200ms) == Has{"4 requests in a row got a 502"});
  CHECK(with_502s(10s).empty());
}

TEST_CASE("the error rate counts rows and prompt tokens") {
  const auto failing = [](int count, uint32_t length) {
    return make_run(99, [=](int second, Record& record) {
      if (second >= count) return;
      record.input_length = length;
      fail_with(Cause::http_status, record);
    });
  };
  CHECK(failed_checks(failing(10, 100)).empty());
  CHECK(failed_checks(failing(11, 1)) == "error_rate");
  CHECK(check(failing(1, 9900), "error_rate").observed == 0.5);
}

TEST_CASE("lateness warns from 10 ms and fails past its limit") {
  const auto late = [](double ms) {
    return make_run(
        99, [=](int /*second*/, Record& record) { record.metrics.set(Metric::lateness, ms); });
  };
  CHECK(warnings(late(9)).empty());
  CHECK(warnings(late(10)) == Has{"the client was late"});
  CHECK(failed_checks(late(250)).empty());
  CHECK(failed_checks(late(251)) == "lateness");
}

TEST_CASE("one failure for want of descriptors makes the run invalid, and blames the client") {
  CHECK(failed_checks(make_run(99, [](int second, Record& record) {
          if (second == 5) fail_with(Cause::client_resources, record);
        })) == "client");
}

TEST_CASE("a shared first read draws a warning only if our delay could explain it") {
  const auto read_late = [](uint32_t chunks, double delay) {
    return warnings(make_run(9, [=](int /*second*/, Record& record) {
      record.first_read_chunks = chunks;
      record.metrics.set(Metric::read_delay, delay);
    }));
  };
  CHECK(read_late(5, 0.05).empty());
  CHECK(read_late(1, 50).empty());
  CHECK(read_late(5, 50) == Has{"slow to read"});
}

TEST_CASE("later chunks that were read late draw a warning if they are many, and over 1%") {
  const auto read_late = [](int seconds, uint32_t late) {
    return warnings(make_run(seconds, [=](int /*second*/, Record& record) {
      for (int i = 1; i <= 1000; ++i) record.chunks.emplace_back(200ms + (i * 10ms));
      record.end = record.start + record.chunks.back();
      record.late_chunks = late;
    }));
  };
  CHECK(read_late(199, 10).empty());
  CHECK(read_late(4, 100).empty());
  CHECK(read_late(19, 100) == Has{"slow to read: 10% of the chunks"});
}

TEST_CASE("replies without a cached count are misses if others have one, and otherwise unknown") {
  const auto reported = [](std::optional<double> first) {
    return summarize(make_run(3,
                              [=](int second, Record& record) {
                                record.metrics.set(Metric::usage_prompt, 100);
                                if (second == 0) record.metrics.set(Metric::usage_cached, first);
                              }))
        .overall.cache.reported;
  };
  CHECK(reported(80) == 0.2);
  CHECK_FALSE(reported(std::nullopt).has_value());
  CHECK_FALSE(reported(500).has_value());
}

TEST_CASE("rows always add up, and only a run with no end has unknown ones") {
  Random random(2);
  for (int round = 0; round < 200; ++round) {
    RunData run = make_run(static_cast<int>(random.below(20)), [&](int /*second*/, Record& record) {
      if (random.chance(0.4))
        fail_with(random.chance(0.5) ? Cause::cancelled : Cause::timeout, record);
    });
    const uint32_t more = random.below(5);
    run.selected.rows += more;
    const bool killed = random.chance(0.3);
    if (killed) run.end.reset();
    const RowCounts rows = count_rows(run);
    CHECK(rows.selected ==
          rows.succeeded + rows.failed + rows.cancelled + rows.unsent + rows.unknown);
    CHECK((killed ? rows.unknown : rows.unsent) == more);
    CHECK(summarize(run).verdict.partial == killed);
  }
}

TEST_CASE("a slice counts successes and errors apart, and the last may be partial") {
  const RunData run = make_run(2, [](int second, Record& record) {
    if (second == 1) fail_with(Cause::timeout, record);
  });
  const std::vector<Slice> slices = slices_of(run, 2s);
  const auto figures = [&](size_t place) {
    return figures_of(run, slices[place], Concurrency(run));
  };
  REQUIRE(slices.size() == 2);
  CHECK(figures(0).scalar(total::request_rate) == 0.5);
  CHECK(figures(0).scalar(total::errors) == 1);
  CHECK(slices[0].complete);
  CHECK_FALSE(slices[1].complete);
  CHECK(figures(1).scalar(total::request_rate) == 5);
}

}  // namespace replay::test
