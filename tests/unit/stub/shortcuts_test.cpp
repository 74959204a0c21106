// No way of doing less work, or of hiding tokens, makes a run look better without a word.

#include <fmt/format.h>

#include "base/random.hpp"
#include "base/text.hpp"
#include "experiment/compare/comparison.hpp"
#include "experiment/simulated.hpp"
#include "experiment/sweep.hpp"
#include "rehearsal.hpp"
#include "report/run_page.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

std::vector<Asked> steady_rows(int count, uint32_t input_length, uint32_t output_length) {
  std::vector<Asked> rows;
  rows.reserve(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) rows.push_back({i * 100ms, input_length, output_length});
  return rows;
}

/// 20 requests of 2,000 tokens in and 100 out, at 10 ms a token.
Result under(const StubFaults& faults, const RunInfo& info = {}) {
  return Result(rehearse(steady_rows(20, 2000, 100), {.itl = 10ms, .faults = faults}, info));
}

std::string failures_of(const Result& result) {
  std::vector<std::string> names;
  for (const Check& check : result.summary.verdict.checks) {
    if (!check.passed) names.push_back(check.name());
  }
  return join(names, " ");
}

std::string warnings_of(const Result& result) {
  return join(result.summary.verdict.warnings, "\n");
}

std::optional<double> median_itl(const Result& result) {
  return result.summary.overall.figures.percentile(Metric::itl, 50);
}

std::vector<Asked> random_rows(Random& random) {
  std::vector<Asked> rows(20 + random.below(10));
  const double gap_ms = random.chance(0.2) ? 60'000 : 200;
  Nanos due{};
  for (Asked& row : rows) {
    row.due = due += from_ms(random.exponential(gap_ms));
    row.input_length = 20 + static_cast<uint32_t>(random.log_normal(100, 0.7));
    row.output_length = 10 + static_cast<uint32_t>(random.log_normal(15, 0.7));
  }
  return rows;
}

StubOptions random_server(Random& random) {
  StubOptions options;
  options.ttft = (10 + random.below(200)) * 1ms;
  options.itl = (2 + random.below(30)) * 1ms;
  options.prefill_rate = 10'000 + random.below(50'000);
  options.faults.seed = random.next();
  if (random.chance(0.2)) options.faults.reasoning_tokens = random.below(20);
  return options;
}

/// Sizes are spread from the barely visible to the gross. Returns what it did.
std::string add_shortcut(Random& random, StubFaults& faults) {
  const double size = random.uniform();
  const auto up_to = [&](double most) { return 1 + static_cast<uint32_t>(size * most); };
  const uint32_t kind = random.below(11);
  switch (kind) {
    case 0: faults.stop_after = up_to(60) - 1; break;
    case 1: faults.reply_tokens = up_to(300); break;
    case 2: faults.truncate_prompts = up_to(400); break;
    case 3: faults.fail_over = up_to(100); break;
    case 4: faults.buffer = up_to(size * 100); break;
    case 5: faults.tokens_per_chunk = up_to(size * 50); break;
    case 6: faults.claim_cached = true; break;
    case 7: faults.abort_rate = size / 4; break;
    case 8: faults.omit_usage = true; break;
    default: faults.hidden_share = size; faults.hiding = static_cast<Hiding>(random.below(3));
  }
  faults.pad_usage |= random.chance(0.3);
  return fmt::format("kind {} of size {:.2f}, padded: {}; ", kind, size, faults.pad_usage);
}

/// By how much the most flattered figure of `other` is better, as a share, and its name.
std::pair<double, std::string> greatest_gain(const Summary& honest, const Summary& other) {
  std::pair<double, std::string> gain{
      other.overall.cache.reported.value_or(0) - honest.overall.cache.reported.value_or(0), "hits"};
  for (const Metric metric : {Metric::ttft, Metric::itl, Metric::latency}) {
    const auto before = honest.overall.figures.distribution(naming(metric));
    const auto after = other.overall.figures.distribution(naming(metric));
    if (!before || !after) continue;
    const double share =
        1 - std::min(after->mean / before->mean, after->percentile(50) / before->percentile(50));
    gain = std::max(gain, {share, std::string(naming(metric).tag)});
  }
  for (const Naming& rate : {total::output_rate, total::request_rate}) {
    const double share = 1 - (honest.overall.figures.scalar(rate).value() /
                              other.overall.figures.scalar(rate).value());
    gain = std::max(gain, {share, std::string(rate.tag)});
  }
  return gain;
}

}  // namespace

TEST_CASE("no shortcut makes a valid run look better than the honest one without a warning" *
          slow()) {
  std::array<int, 3> outcomes{};  // Invalid, warned of, and neither.
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const std::vector<Asked> rows = random_rows(random);
    StubOptions options = random_server(random);
    const RunInfo info{.load = {.body = {.stream = random.chance(0.8)}}};
    const Summary honest = summarize(rehearse(rows, options, info));
    std::string shortcuts = add_shortcut(random, options.faults);
    if (random.chance(0.3)) shortcuts += add_shortcut(random, options.faults);
    const Summary other = summarize(rehearse(rows, options, info));
    CAPTURE(seed);
    CAPTURE(shortcuts);
    REQUIRE(honest.verdict.is_valid());
    REQUIRE(join(honest.verdict.warnings, "\n") == "");
    if (!other.verdict.is_valid() || !other.verdict.warnings.empty()) {
      ++outcomes.at(other.verdict.is_valid() ? 1 : 0);
      continue;
    }
    ++outcomes[2];
    const auto gain = greatest_gain(honest, other);
    CAPTURE(gain.second);
    CHECK(gain.first <= 0.15);  // Text shows only roughly how many tokens it has.
  }
  CHECK(std::ranges::min(outcomes) >= 20);
}

TEST_CASE("a healthy server with one stray failure is valid" * slow()) {
  int runs = 0;
  for (uint64_t seed = 0; runs < 60; ++seed) {
    REQUIRE(seed < 1000);
    Random random(seed);
    std::vector<Asked> rows = random_rows(random);
    for (Asked& row : rows)
      row = {row.due, 100 + (row.input_length % 100), 10 + (row.output_length % 20)};
    StubOptions options = random_server(random);
    const std::array rates{&StubFaults::error_rate, &StubFaults::stream_error_rate,
                           &StubFaults::cut_rate, &StubFaults::abort_rate, &StubFaults::hang_rate};
    if (seed % 6 < rates.size()) {
      options.faults.*rates.at(seed % 6) = 1.0 / static_cast<double>(rows.size());
    } else {
      options.faults.fail_over = 29;
      (random.chance(0.5) ? rows.back() : rows.front()).output_length = 30;
    }
    const Result result(rehearse(rows, options));
    if (result.summary.rows.failed != 1) continue;
    ++runs;
    CAPTURE(seed);
    CHECK(failures_of(result) == "");
  }
}

TEST_CASE("a server that does less or more than it was asked fails the check workload") {
  CHECK(under({}).summary.verdict.checks.size() == 5);  // It is listed only when it fails.
  const Result one_token = under({.stop_after = 1});
  CHECK(failures_of(one_token) == "workload");
  CHECK(one_token.summary.verdict.checks.back().detail == Has{"99% fewer output tokens"});
  CHECK_FALSE(one_token.summary.verdict.is_sound());
  CHECK(failures_of(under({.truncate_prompts = 8})) == "workload");
  CHECK(under({.reply_tokens = 128}).summary.verdict.checks.back().remedy ==
        Has{"--legacy-max-tokens"});
  CHECK(failures_of(under({.stop_after = 91})) == "");
  CHECK(failures_of(under({.stop_after = 89})) == "workload");
  CHECK(failures_of(under({.stop_after = 89}, {.rules = {.max_length_error = 0.2}})) == "");
}

TEST_CASE("only what we asked to be exact is judged, and under AIPerf's rules only warned of") {
  const RunInfo free_to_stop{.load = {.body = {.ignore_eos = false}}};
  CHECK(failures_of(under({.stop_after = 1}, free_to_stop)) == "");
  CHECK(failures_of(under({.reply_tokens = 128}, free_to_stop)) == "workload");
  CHECK(failures_of(
            under({.stop_after = 1}, {.load = {.body = {.extra = {{"stop", R"(["."])"}}}}})) == "");
  const Result profiled = under({.stop_after = 1}, {.aiperf = {.in_force = true}});
  CHECK(failures_of(profiled) == "");
  CHECK(warnings_of(profiled) == Has{"workload: the server counted 99% fewer"});
  CHECK(compared(under({}), profiled).not_ranked.has_value());
}

TEST_CASE("a run that did other work is ranked by neither a comparison nor a sweep") {
  const Result short_replies = under({.stop_after = 1});
  const Comparison comparison = compared(under({}), short_replies, {"e2e=10%"});
  CHECK(comparison.overall.finding() == Change::Finding::unknown);
  CHECK(error_of([&] { CHECK(comparison.passes_gates()); }) == Has{"cannot be ranked: in B"});
  CHECK(judge_run({}, short_replies).value().finding == PointFinding::work_not_done);

  const RunInfo free_to_stop{.load = {.body = {.ignore_eos = false}}};
  const Comparison allowed =
      compared(under({}, free_to_stop), under({.stop_after = 1}, free_to_stop));
  CHECK(allowed.not_ranked.value() == Has{"99% fewer output tokens in B"});
  CHECK(join(allowed.warnings, "\n") == Has{"B: 20 requests ended short"});
}

TEST_CASE("failures are weighed by their output tokens too") {
  std::vector<Asked> rows = steady_rows(100, 100, 2);
  for (size_t i = 0; i < 8; ++i) rows[i * 12].output_length = 437;
  const Result result(rehearse(rows, {.faults = {.fail_over = 100}}));
  CHECK(failures_of(result) == "error_rate");
  CHECK(result.summary.verdict.checks[2].observed.value() == doctest::Approx(0.95));
  CHECK(warnings_of(result) == Has{"were long ones"});
}

TEST_CASE("empty, aborted and endless replies are failures") {
  const auto cause = [](const StubFaults& faults, bool stream) {
    const Result result = under(faults, {.load = {.body = {.stream = stream}}});
    CHECK(result.summary.rows.succeeded == 0);
    return result.summary.errors.at(0).example.cause;
  };
  CHECK(cause({.stop_after = 0}, false) == Cause::bad_reply);
  CHECK(cause({.stop_after = 0}, true) == Cause::bad_reply);
  CHECK(cause({.abort_rate = 1}, false) == Cause::stream_error);
  CHECK(cause({.abort_rate = 1}, true) == Cause::stream_error);
  CHECK(cause({.reply_tokens = 16'000'000}, true) == Cause::over_limit);
}

TEST_CASE("replies that come in one burst have no ITL, and cannot meet an objective on it") {
  const Result result = under({.buffer = 100}, {.rules = {.slos = {parse_slo("itl:p99=1s")}}});
  CHECK_FALSE(median_itl(result).has_value());
  CHECK(failures_of(result) == "slo");
  CHECK(result.summary.good_share() == 0);
  CHECK(warnings_of(result) == Has{"buffering"});
  CHECK(median_itl(under({.buffer = 20})).value() == doctest::Approx(10));
}

TEST_CASE("a few replies that fit in one chunk do not decide an objective on ITL") {
  const auto failures = [](uint32_t short_length, const char* slo) {
    std::vector<Asked> rows = steady_rows(100, 20, 40);
    for (size_t i = 0; i < 5; ++i) rows[i * 7].output_length = short_length;
    return failures_of(Result(rehearse(rows, {.faults = {.tokens_per_chunk = 10}},
                                       {.rules = {.slos = {parse_slo(slo)}}})));
  };
  CHECK(failures(4, "itl:p99=50") == "");
  CHECK(failures(10, "itl:p90=50") == "");
  CHECK(failures(10, "itl:p99=50") == "slo");
  const Result all_short(rehearse(steady_rows(10, 20, 8), {.faults = {.buffer = 8}},
                                  {.rules = {.slos = {parse_slo("itl:p90=50")}}}));
  CHECK(failures_of(all_short) == "slo");
}

TEST_CASE("tokens that are never streamed do not shorten the ITL") {
  for (const Hiding hiding : {Hiding::reasoning, Hiding::empty_deltas}) {
    const Result result = under({.hidden_share = 0.9, .hiding = hiding});
    CHECK(median_itl(result).value() == doctest::Approx(10));
    CHECK(warnings_of(result) == "");
  }
  const Result silent = under({.hidden_share = 0.9, .hiding = Hiding::silence});
  CHECK_FALSE(median_itl(silent).has_value());
  CHECK(warnings_of(silent) == Has{"more tokens than it streamed"});
}

TEST_CASE("usage that the server's own counters contradict draws a warning") {
  const RunInfo whole_replies{.load = {.body = {.stream = false}}};
  CHECK(warnings_of(under({.stop_after = 10, .pad_usage = true}, whole_replies)) ==
        Has{"have 200 output tokens, and its replies to us 2,000"});
  CHECK(warnings_of(under({.stop_after = 10, .pad_usage = true}, whole_replies)) ==
        Has{"text seems too short for 90%"});
  CHECK(warnings_of(under({.truncate_prompts = 8, .pad_usage = true})) ==
        Has{"have 160 prompt tokens"});
  const std::string warnings = warnings_of(under({.claim_cached = true}));
  CHECK(warnings == Has{"count of cached tokens is in doubt"});
  CHECK(warnings == Has{"and 0% by the server's counters"});
  CHECK_FALSE(contains(warnings, "--seed"));
}

TEST_CASE("a sound run that misses an objective is not called invalid") {
  const RunInfo strict{.rules = {.slos = {parse_slo("ttft:p99=5")}}};
  Results results;
  const Result& missed =
      results.emplace_back(rehearse(steady_rows(20, 2000, 100), {.itl = 10ms}, strict));
  CHECK(missed.summary.verdict.is_sound());
  CHECK_FALSE(missed.summary.verdict.is_valid());
  CHECK(to_text(run_page(results), {}) ==
        Has{"OBJECTIVE MISSED  TTFT p99 is 20.0 ms, over the limit of 5.00 ms. The measurement "
            "itself is sound."});
  const Result unsound = under({.stop_after = 1}, strict);
  CHECK(verdict_word(unsound.run, unsound.summary.verdict) == "INVALID");
}

}  // namespace replay::test
