#include "calibrate/fit.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "calibrate/uncertainty.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using serving::StepTime;

constexpr serving::Deployment one_worker{
    .kv_tokens = 500'000, .page_size = 16, .batch_tokens = 2048};
constexpr StepTime true_time{
    .floor_ms = 10, .token_us = 50, .context_ns = 60, .attention_ns = 2, .delay_ms = 4};

Record sent_at(Nanos start, Nanos end, uint32_t prompt = 1000, uint32_t output = 5) {
  return {.input_length = prompt, .output_length = output, .start = start, .end = end};
}

PastRun past_run(std::vector<Record> records) {
  RunData run;
  for (Record& record : records) {
    record.index = run.storage.size();
    run.add(record);
  }
  run.index();
  return past_run_of(run, nullptr, 0);
}

/// With the latencies that a server of `true_time` would have given.
Measurement measured_run(const std::vector<Record>& records) {
  PastRun run = past_run(records);
  const Playback playback = play_back(run, {}, one_worker, true_time);
  for (size_t place = 0; place < run.requests.size(); ++place)
    run.requests[place].measured = playback.latencies[place];
  return {.run = run, .deployment = one_worker};
}

/// Groups of one to four prompts, of 50 to 12,000 tokens.
Measurement varied_run() {
  std::vector<Record> records;
  for (uint32_t group = 0; group < 20; ++group) {
    const uint32_t prompt = group % 2 == 0 ? 50 + (10 * group) : 630 * group;
    records.insert(records.end(), 1 + (group / 2 % 4),
                   sent_at(group * 9s, group * 9s + 8s, prompt));
  }
  return measured_run(records);
}

StepFitter fitter_of(const Measurement& run) { return {{&run, 1}, 1'000'000, Pass::as_recorded}; }

Constants fitted(const StepFitter& fitter) {
  return fitter.fit(fitter.first_guess(), 0.02, 100).constants;
}

doctest::Approx near(double value, double share) {
  return doctest::Approx(value).epsilon(share).scale(0);
}

}  // namespace

TEST_CASE("a past request knows which others had ended and which were in flight") {
  const PastRun run =
      past_run({sent_at(5s, 7s, 100), sent_at(6s, 20s, 200), sent_at(10s, 11s, 300)});
  const PastRequest& last = run.requests.back();
  CHECK(last.start == 5s);
  CHECK(last.ended_before == 1);
  CHECK(last.pause == 3s);
  CHECK(last.in_flight == 1);
  CHECK(last.tokens_in_flight == 200);
}

TEST_CASE("a request that timed out is load but no measurement, and a refused one is neither") {
  std::vector<Record> records(3, sent_at(0s, 1s));
  for (Record& record : records) record.metrics.set(Metric::ttft, 60);
  records[1].failure = {Cause::timeout, "too late"};
  records[2].failure = {Cause::context_overflow, "too long"};
  const PastRun run = past_run(records);
  REQUIRE(run.requests.size() == 2);
  CHECK(run.requests[0].measured.ttft == 60);
  CHECK(!run.requests[1].measured.ttft);
}

TEST_CASE("a closed loop is recognised by its records alone") {
  const auto is_closed = [](Nanos pause) {
    std::vector<Record> records;
    for (Nanos start{}; start < 20s; start += 1s)
      records.push_back(sent_at(start + pause, start + 1s));
    return past_run(records).is_closed_loop;
  };
  CHECK(is_closed(1ms));
  CHECK(!is_closed(300ms));
}

TEST_CASE("a paced playback keeps a slower model from queueing what the run did not") {
  const PastRun run = past_run({sent_at(0s, 90ms), sent_at(100ms, 190ms)});
  const StepTime slow{.floor_ms = 10, .token_us = 1000};
  const auto second_ttft = [&](bool is_paced) {
    return play_back(run, {.is_paced = is_paced}, one_worker, slow).latencies[1].ttft.value_or(0);
  };
  CHECK(second_ttft(true) == doctest::Approx(1000));
  CHECK(second_ttft(false) == near(1900, 0.001));
}

TEST_CASE("a playback can take each request's hit from its reply") {
  Record record = sent_at(0s, 1s);
  record.metrics.set(Metric::usage_cached, 800);
  const PastRun run = past_run({record});
  CHECK(play_back(run, {}, one_worker, true_time).hits[0] == 0);
  CHECK(play_back(run, {.forces_hits = true}, one_worker, true_time).hits[0] == 800);
}

TEST_CASE("the fit finds the constants of a varied run again, and says that it has") {
  const Measurement run = varied_run();
  const StepFitter fitter = fitter_of(run);
  const Constants found = fitted(fitter);
  CHECK(found.floor_ms == near(true_time.floor_ms, 0.02));
  CHECK(found.token_us == near(true_time.token_us, 0.02));
  CHECK(found.context_ns == near(true_time.context_ns, 0.1));
  CHECK(found.attention_ns == near(true_time.attention_ns, 0.1));
  CHECK(found.delay_ms == near(true_time.delay_ms, 0.1));
  const Uncertainty open = uncertainty_of(fitter, found);
  CHECK(open.unidentified.empty());
  CHECK(open.rivals.empty());
}

TEST_CASE("a cold start does not pull the fit away") {
  Measurement run = varied_run();
  run.run.requests.front().measured.ttft = 5000;
  const Constants found = fitted(fitter_of(run));
  CHECK(found.floor_ms == near(true_time.floor_ms, 0.05));
  CHECK(found.token_us == near(true_time.token_us, 0.05));
}

TEST_CASE("equal requests, one at a time, are reproduced but do not identify the constants") {
  std::vector<Record> records;
  for (Nanos start{}; start < 20s; start += 1s) records.push_back(sent_at(start, start + 500ms));
  const Measurement run = measured_run(records);
  const StepFitter fitter = fitter_of(run);
  const Constants found = fitted(fitter);
  CHECK(play_back(run.run, {}, one_worker, found).latencies[0].ttft.value_or(0) ==
        near(run.run.requests[0].measured.ttft.value_or(0), 0.01));
  const Uncertainty open = uncertainty_of(fitter, found);
  for (const char* key : {"token_us", "context_ns", "attention_ns", "batch_ms"})
    CHECK(std::ranges::count(open.unidentified, key) == 1);

  // Each rival gives the same run, and some give a full batch several times its step.
  const serving::StepSize full{.tokens = 100, .context_tokens = 100'000, .batch = 100};
  Nanos slowest{};
  for (const Constants& rival : open.rivals) {
    const Latencies again = play_back(run.run, {}, one_worker, rival).latencies[0];
    CHECK(again.ttft.value_or(0) == near(run.run.requests[0].measured.ttft.value_or(0), 0.02));
    CHECK(again.itl.value_or(0) == near(run.run.requests[0].measured.itl.value_or(0), 0.02));
    slowest = std::max(slowest, rival.of(full));
  }
  CHECK(slowest > 2 * found.of(full));
}

TEST_CASE("a token's cost is kept only if some step rose well above the floor") {
  const Measurement run = measured_run({sent_at(0s, 1s, 100)});
  const auto kept = [&](double token_us) {
    const StepTime time{.floor_ms = 10, .token_us = token_us};
    return fitter_of(run).without_doubtful_token_cost({time}).token_us;
  };
  CHECK(kept(200) == 200);
  CHECK(kept(110) == doctest::Approx(50));
}

}  // namespace replay::test
