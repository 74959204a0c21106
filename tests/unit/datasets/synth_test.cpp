#include "datasets/synth.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "results/analysis.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

Distribution lengths(const Trace& trace, uint32_t Row::* length) {
  std::vector<double> values;
  values.reserve(trace.rows.size());
  for (const Row& row : trace.rows) values.push_back(row.*length);
  return distribution_of(values).value_or(Distribution());
}

uint32_t longest(const Trace& trace) {
  uint32_t most = 0;
  for (const Row& row : trace.rows) most = std::max(most, row.input_length + row.output_length);
  return most;
}

Mix shares(const Trace& trace) {
  Mix mix{};
  const double total = lengths(trace, &Row::input_length).sum;
  for (const Row& row : trace.rows) mix.at(row.kind) += 100 * row.input_length / total;
  return mix;
}

}  // namespace

TEST_CASE("the shipped hour is what the generator makes" * slow()) {
  Sha256 digest;
  write_mooncake(synthesize_enterprise({.seed = 3}),
                 [&](std::string_view text) { digest.update(text); });
  const LoadedTrace shipped = load_trace({.trace = "synthetic-enterprise-1h"});
  CHECK(shipped.identity.verified);
  CHECK(digest.finish() == shipped.identity.sha256);
}

TEST_CASE("generated traffic has the shape of the enterprise mix" * slow()) {
  for (const uint64_t seed : {1U, 2U, 3U}) {
    CAPTURE(seed);
    const Trace trace = synthesize_enterprise({.seed = seed});
    const Distribution input = lengths(trace, &Row::input_length);
    const Distribution output = lengths(trace, &Row::output_length);
    const auto near = [](double value, double target) {
      return std::abs(value / target - 1) <= 0.25;
    };
    CHECK(near(input.percentile(50), 1199));
    CHECK(near(input.percentile(90), 8372));
    CHECK(near(output.percentile(50), 99));
    CHECK(near(output.percentile(90), 714));
    CHECK(std::abs((static_cast<double>(trace.rows.size()) / 3600) - 3.5) <= 0.5);
    const Mix expected{9, 18, 30, 30, 13};
    for (size_t i = 0; i < expected.size(); ++i)
      CHECK(std::abs(shares(trace).at(i) - expected.at(i)) <= 2);
    CHECK(std::abs((static_cast<double>(analyze(trace, {}).total.ideal) / input.sum) - 0.45) <=
          0.1);
    CHECK(longest(trace) < 32'768);
  }
}

TEST_CASE("rate, duration, mix and context are options") {
  const Trace trace = synthesize_enterprise(
      {.rate = 50'000, .duration = 100s, .mix = parse_mix("chat=1, api=3"), .max_context = 2000});
  CHECK(lengths(trace, &Row::input_length).sum == doctest::Approx(5e6).epsilon(0.01));
  CHECK(trace.span() < 100s);
  CHECK(trace.span() > 99s);
  CHECK(shares(trace).back() == doctest::Approx(75).epsilon(0.01));
  CHECK(longest(trace) < 2000);
  CHECK(error_of([] { parse_mix("chats=1"); }) == Has{"KIND=WEIGHT"});
}

}  // namespace replay::test
