#include "results/causes/causes.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "results/causes/waits.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

struct Arrival {
  Nanos due{};
  uint32_t prompt = 1000;
  uint32_t ideal_hit = 0;
  uint32_t hit = 0;
  uint32_t server = 0;
  Nanos at_cap{};
  Nanos held{};  // Its reply is this late, and holds up no other.
};

/// Two requests a second for two minutes, which keep one server a fifth busy.
std::vector<Arrival> calm_traffic(const Arrival& like = {}) {
  std::vector<Arrival> arrivals(240, like);
  for (Nanos due{}; Arrival & arrival : arrivals) arrival.due = std::exchange(due, due + 500ms);
  return arrivals;
}

/// Each server prefills one prompt at a time, at 10 tokens a ms, and not at all during `pause`.
RunData prefill_in_order(std::vector<Arrival> arrivals, Span pause = {}) {
  std::ranges::stable_sort(arrivals, {}, [](const Arrival& one) { return one.due + one.at_cap; });
  RunData run;
  std::array<Nanos, 2> free_from{};
  for (const Arrival& arrival : arrivals) {
    const Nanos start = arrival.due + arrival.at_cap;
    Nanos& done = free_from.at(arrival.server);
    done = std::max(done, start);
    if (done >= pause.from && done < pause.to) done = pause.to;
    done += (arrival.prompt - arrival.hit) * 100us;

    const Nanos ttft = done + arrival.held - start;
    Record record{.index = run.storage.size(),
                  .input_length = arrival.prompt,
                  .url_index = arrival.server,
                  .start = start,
                  .end = start + ttft + 10ms,
                  .chunks = {ttft, ttft + 10ms}};
    record.metrics.set(Metric::ttft, to_ms(ttft));
    record.metrics.set(Metric::concurrency_wait, to_ms(arrival.at_cap));
    record.metrics.set(Metric::ideal_cached, arrival.ideal_hit);
    record.metrics.set(Metric::usage_cached, arrival.hit);
    run.add(record);
  }
  run.index();
  return run;
}

Causes causes_in(const RunData& run) { return find_causes(run, Waits(run), {}); }

std::string causes_named(const RunData& run) {
  std::vector<std::string> names;
  for (const Episode& episode : causes_in(run).episodes) names.emplace_back(name_of(episode.cause));
  return join(names, " ");
}

std::vector<Arrival> with_burst(size_t count, Nanos at) {
  std::vector<Arrival> arrivals = calm_traffic();
  arrivals.insert(arrivals.end(), count, {.due = at});
  return arrivals;
}

}  // namespace

TEST_CASE("a wait is split into the request's own prefill and its time behind others") {
  const RunData run = prefill_in_order({{.due = 0s}, {.due = 1s}, {.due = 1s}, {.due = 1s}});
  const Waits waits(run);
  const Wait& last = waits.all().back();
  CHECK(last.own == doctest::Approx(100));
  CHECK(last.behind_others() == doctest::Approx(200));
  CHECK(waits.backlog_of(last).ahead == 2);
  CHECK(waits.backlog_of(last).ahead_tokens == doctest::Approx(2000));
  CHECK(waits.backlog_of(waits.all()[1]).in_flight == 0);
}

TEST_CASE("calm traffic has no slow request") {
  const Causes causes = causes_in(prefill_in_order(calm_traffic()));
  CHECK(causes.slow_ms == doctest::Approx(400));
  CHECK(causes.tail_requests == 0);
  CHECK(causes.episodes.empty());
}

TEST_CASE("a burst is one episode, which lasts until its queue is gone") {
  const RunData run = prefill_in_order(with_burst(40, 60'250ms));
  REQUIRE(causes_named(run) == "burst");
  const Episode episode = causes_in(run).episodes.front();
  CHECK(episode.time.from == 60'250ms);
  CHECK(episode.time.to > 64'250ms);
  CHECK(episode.time.to < 66s);
  CHECK(episode.share == 1);
}

TEST_CASE("a few requests that fall together are slow, but are given no cause") {
  const Causes causes = causes_in(prefill_in_order(with_burst(5, 60'250ms)));
  CHECK(causes.tail_requests > 0);
  CHECK(causes.episodes.empty());
}

TEST_CASE("a queue that grows to the end of the run is an overload") {
  std::vector<Arrival> arrivals = calm_traffic();
  for (Nanos due = 60s; due < 120s; due += 100ms) arrivals.push_back({.due = due});
  CHECK(causes_named(prefill_in_order(arrivals)) == "overload");
}

TEST_CASE("the same prefill time is put down to long prompts or to lost hits, as the case is") {
  std::vector<Arrival> longer = calm_traffic();
  std::vector<Arrival> missed = calm_traffic({.prompt = 10'000, .ideal_hit = 9000, .hit = 9000});
  for (size_t place = 120; place < 135; ++place) {
    longer[place].prompt = 10'000;
    missed[place].hit = 0;
  }
  CHECK(causes_named(prefill_in_order(longer)) == "long_prompts");
  CHECK(causes_named(prefill_in_order(missed)) == "cache_misses");
}

TEST_CASE("a silence is the server's, unless the client stood still for as long") {
  RunData run = prefill_in_order(calm_traffic(), {60s, 66s});
  CHECK(causes_named(run) == "server_slowdown");
  for (Record& record : run.storage) {
    if (record.start == 60s) record.metrics.set(Metric::read_delay, 6000);
  }
  CHECK(causes_named(run) == "unexplained");
}

TEST_CASE("requests that later ones overtake are not put down to load") {
  std::vector<Arrival> arrivals = calm_traffic();
  arrivals[100].held = 5s;
  CHECK(causes_named(prefill_in_order(arrivals)) == "unexplained");
}

TEST_CASE("time at the client's cap is not put down to the server") {
  std::vector<Arrival> arrivals = calm_traffic();
  for (size_t place = 120; place < 140; ++place) arrivals[place].at_cap = 2250ms;
  CHECK(causes_named(prefill_in_order(arrivals)) == "cap");
}

TEST_CASE("a queue at one server while another has room is an uneven load") {
  std::vector<Arrival> arrivals = calm_traffic();
  for (Nanos due{}; due < 120s; due += 95ms) arrivals.push_back({.due = due, .server = 1});
  RunData run = prefill_in_order(arrivals);
  run.info.server.urls = {"a", "b"};
  REQUIRE(causes_named(run) == "uneven_load");
  CHECK(causes_in(run).episodes.front().evidence.server == 1);
}

TEST_CASE("a rise in the rate counts only beyond chance, and never in a closed loop") {
  Evidence evidence{.buildup = {.requests = 6, .seconds = 1},
                    .normal = Demand{.requests = 200, .seconds = 100}};
  CHECK(!rise_in_rate(evidence));
  evidence.buildup = {.requests = 60, .seconds = 10};
  CHECK(rise_in_rate(evidence).value_or(0) == doctest::Approx(3));
  evidence.is_closed_loop = true;
  CHECK(!rise_in_rate(evidence));
}

}  // namespace replay::test
