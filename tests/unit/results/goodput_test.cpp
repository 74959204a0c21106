#include "results/goodput.hpp"

#include <cmath>

#include "results/summary.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

/// 100 rows, chat and agent in turn, whose TTFTs are 1 to 100 ms. The last `lost` were never sent.
RunData run_with_slos(const std::vector<std::string>& objectives, uint32_t lost = 0) {
  RunData run{.end = RunEnd{.time = 10s, .started = 100 - lost},
              .selected = {.rows = 100, .kinds = {{"chat", 50}, {"agent", 50}}}};
  for (const std::string& text : objectives) run.info.rules.slos.push_back(parse_slo(text));
  for (uint32_t i = 0; i < 100 - lost; ++i) {
    Record record{.index = i, .kind = i % 2 == 0 ? "chat" : "agent"};
    record.metrics.set(Metric::ttft, 0.5);
    record.metrics.set(Metric::ttft_from_due, i + 1);
    if (i < 10) record.metrics.set(Metric::itl, 20);
    run.add(record);
  }
  run.index();
  return run;
}

double good_rows(const std::vector<std::string>& objectives) {
  return figures_of(run_with_slos(objectives)).scalar(total::good_requests).value();
}

TEST_CASE("goodput counts from the due time, by the most specific limit of each metric") {
  CHECK(good_rows({"ttft=40"}) == 40);
  CHECK(figures_of(run_with_slos({"ttft=40"})).scalar(total::goodput) == 4);
  CHECK(good_rows({"ttft=40", "agent:ttft=80"}) == 20 + 40);
  CHECK(good_rows({"ttft:p50=10", "ttft:p99=90"}) == 90);
  CHECK(good_rows({"ttft=40", "itl=10"}) == 30);  // Replies with no ITL cannot miss it.
  CHECK_FALSE(figures_of(run_with_slos({})).scalar(total::goodput));
}

TEST_CASE("an objective with a percentile is a check, in which lost rows are infinitely slow") {
  const auto last_check = [](const std::vector<std::string>& objectives, uint32_t lost = 0) {
    return summarize(run_with_slos(objectives, lost)).verdict.checks.back();
  };
  CHECK(last_check({"ttft=1"}).id == CheckId::complete);
  CHECK(last_check({"ttft:p90=91"}).passed);
  const Check missed = last_check({"ttft:p90=91", "agent:ttft:p50=50"});
  CHECK_FALSE(missed.passed);
  CHECK(missed.observed == 51);
  CHECK(missed.detail == "agent: TTFT p50 is 51.0 ms, over the limit of 50.0 ms");
  CHECK(last_check({"ttft:p90=1s"}, 10).passed);
  CHECK(std::isinf(last_check({"ttft:p90=1s"}, 11).observed.value()));
  CHECK_FALSE(last_check({"agent:ttft:p90=1s"}, 11).passed);
  CHECK(last_check({"chat:ttft:p90=1s"}, 11).passed);
}

TEST_CASE("an objective is read from the right, and refused with its form") {
  const Slo slo = parse_slo("a:b:E2E:p99.9=2s");
  CHECK(slo.kind == "a:b");
  CHECK(slo.rank == 99.9);
  CHECK(slo.limit == 2000);
  CHECK(error_of([] { parse_slo("ttft"); }) == Has{"[KIND:]METRIC[:pNN]=MS"});
  CHECK(error_of([] { parse_slo("ttft:p101=1"); }) == Has{"not a percentile"});
  CHECK(error_of([] { parse_slo("ttfb=1"); }) == Has{"use ttft, itl (or tpot), e2e or stall"});
  CHECK(parse_slo("chat:TPOT:p90=20") == parse_slo("chat:itl:p90=20"));
}

}  // namespace

}  // namespace replay::test
