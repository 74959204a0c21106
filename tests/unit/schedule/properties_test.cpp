#include <algorithm>
#include <map>
#include <set>
#include <thread>

#include "base/hash.hpp"
#include "base/random.hpp"
#include "schedule/played.hpp"

namespace replay::test {
namespace {

/// Conversations of one to four turns, with timestamps, delays or both, perhaps in copies.
Trace random_trace(Random& random) {
  std::vector<std::string> words;
  for (uint32_t session = 0, count = 1 + random.below(12); session < count; ++session) {
    uint32_t time = random.below(1000);
    words.push_back(fmt::format("s{}@{}", session, time));
    for (uint32_t turns = random.below(4); turns > 0; --turns) {
      const uint32_t gap = random.below(300);
      time += gap;
      const bool timed = random.chance(0.5);
      words.push_back(fmt::format("s{}{}{}", session, timed ? '@' : '+', timed ? time : gap));
    }
  }
  const double copies = random.chance(0.3) ? 2 + random.below(2) : 1;
  Trace trace = load_text(rows_text(join(words, " ")), {.shaping = {.copies = copies}}).trace;
  REQUIRE(static_cast<double>(trace.rows.size()) == copies * static_cast<double>(words.size()));
  return trace;
}

Pacing random_pacing(Random& random) {
  Pacing pacing{.timing = static_cast<Timing>(random.below(3)), .seed = random.next()};
  if (random.chance(0.3)) pacing.speed = 3;
  if (random.chance(0.5)) pacing.duration = (1 + random.below(2000)) * 1ms;
  if (pacing.is_closed_loop() || random.chance(0.5)) pacing.concurrency = 1 + random.below(5);
  if (pacing.concurrency && random.chance(0.3)) pacing.ramp = (1 + random.below(900)) * 1ms;
  pacing.cap_unit = static_cast<CapUnit>(random.below(2));
  if (pacing.timing == Timing::timestamps) return pacing;
  if (pacing.timing == Timing::rate) pacing.rate = 1 + random.below(50);
  pacing.arrivals = static_cast<Arrivals>(random.below(2));
  pacing.order = static_cast<Order>(random.below(3));
  pacing.loop = random.chance(0.5);
  if (random.chance(0.3) || (pacing.loop && !pacing.duration))
    pacing.max_rows = 1 + random.below(60);
  return pacing;
}

/// A random run, with each request's latency a function of its id.
struct Mix {
  explicit Mix(uint64_t seed)
      : random(seed),
        trace(random_trace(random)),
        pacing(random_pacing(random)),
        has_hangs(random.chance(0.2)) {}

  [[nodiscard]] Nanos latency(const Dispatch& dispatch) const {
    const uint64_t bits = hash_numbers({pacing.seed.value_or(0), dispatch.id});
    return has_hangs && bits % 10 == 0 ? never_answers
                                       : static_cast<int>(1 + ((bits >> 8U) % 400)) * 1ms;
  }
  [[nodiscard]] Nanos end_of(const Dispatch& dispatch) const {
    return dispatch.send_time() + latency(dispatch);
  }
  [[nodiscard]] Played run(Shard shard = {}) const {
    return play(trace, pacing, [&](const Dispatch& dispatch) { return latency(dispatch); },
                {shard});
  }

  Random random;
  Trace trace;
  Pacing pacing;
  bool has_hangs;
};

void check_turns_wait(const Mix& mix, const Played& played) {
  std::map<uint32_t, const Dispatch*> latest;  // By play.
  for (const Dispatch& dispatch : played.sent) {
    const Row& row = mix.trace.rows[dispatch.row];
    const Dispatch* before = std::exchange(latest[dispatch.play.number], &dispatch);
    REQUIRE(row.turn == (before == nullptr ? 0 : mix.trace.rows[before->row].turn + 1));
    const bool timed = row.timed && !mix.pacing.is_closed_loop();
    if (timed && mix.pacing.timing == Timing::timestamps)
      REQUIRE(dispatch.due == at_speed(row.time, mix.pacing.speed));
    if (before == nullptr) continue;
    const Nanos free = mix.end_of(*before) + (timed ? 0ns : at_speed(row.delay, mix.pacing.speed));
    REQUIRE(dispatch.due + dispatch.dependency_wait == std::max(free, dispatch.due));
    if (!timed) REQUIRE(dispatch.due == free);
  }
}

/// The times in which a slot is taken.
std::vector<std::pair<Nanos, Nanos>> slot_spans(const Mix& mix, const Played& played) {
  const bool by_conversation =
      mix.pacing.is_closed_loop() || mix.pacing.cap_unit == CapUnit::conversations;
  std::map<uint64_t, std::pair<Nanos, Nanos>> spans;
  for (const Dispatch& dispatch : played.sent) {
    const uint64_t holder = by_conversation ? dispatch.play.number : dispatch.id;
    const bool goes_on =
        by_conversation && mix.trace.rows[dispatch.row].turn + 1 < dispatch.play.turns;
    spans.try_emplace(holder, dispatch.send_time(), 0ns).first->second.second =
        goes_on ? Nanos::max() : mix.end_of(dispatch);
  }
  std::vector<std::pair<Nanos, Nanos>> all;
  all.reserve(spans.size());
  for (const auto& [holder, span] : spans) all.push_back(span);
  return all;
}

/// The cap is never passed, and nothing waits while a slot is free.
void check_cap(const Mix& mix, const Played& played) {
  const Pacing& pacing = mix.pacing;
  if (!pacing.concurrency) {
    for (const Dispatch& dispatch : played.sent) REQUIRE(dispatch.cap_wait == 0ns);
    return;
  }
  const auto spans = slot_spans(mix, played);
  const auto taken_at = [&](Nanos time) {
    return std::ranges::count_if(
        spans, [&](const auto& span) { return span.first <= time && time < span.second; });
  };
  const auto open_at = [&](Nanos time) {
    const int64_t all = *pacing.concurrency;
    return pacing.ramp ? std::min(all, 1 + ((time + 1ns) * (all - 1) / *pacing.ramp)) : all;
  };
  for (const Dispatch& dispatch : played.sent) {
    const Nanos time = dispatch.send_time();
    REQUIRE(taken_at(time) <= open_at(time));
    const bool begins_later = mix.trace.rows[dispatch.row].turn == 0 && time > 0ns;
    const bool waited = dispatch.cap_wait > 10ns || (pacing.is_closed_loop() && begins_later);
    if (waited) REQUIRE(taken_at(time - 10ns) == open_at(time - 10ns));
  }
}

void check_counts(const Mix& mix, const Played& played, Shard shard) {
  const auto& [due, sent, never_due, skipped] = played.accounts;
  const Pacing& pacing = mix.pacing;
  std::set<uint64_t> ids;
  uint64_t tokens = 0;
  for (const Dispatch& dispatch : played.sent) {
    REQUIRE(ids.insert(dispatch.id).second);
    REQUIRE_FALSE(pacing.is_over_at(dispatch.send_time()));
    REQUIRE(dispatch.due <= due.last_due);
    tokens += mix.trace.rows[dispatch.row].prompt_length();
  }
  REQUIRE(sent == played.sent.size());
  REQUIRE(sent <= due.rows);
  REQUIRE((tokens == due.input_tokens) == (sent == due.rows));
  if (!pacing.is_endless())
    REQUIRE(due.rows + never_due == select_rows(mix.trace, pacing, shard).rows);
  if (!pacing.duration) REQUIRE(never_due == 0);
  const bool loses_none = pacing.duration ? pacing.is_closed_loop() : !mix.has_hangs;
  if (loses_none) REQUIRE(sent == due.rows);
  REQUIRE(played.end < 1h);  // A request that never answers does not keep the run open.
}

TEST_CASE("in any mix, each row is sent once and in time, the cap holds and the counts add up") {
  size_t requests = 0;
  for (uint64_t seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    Mix mix(seed);
    const uint32_t shards = 1 + mix.random.below(3);
    const Shard shard{mix.random.below(shards), shards};
    const Played played = mix.run(shard);
    check_turns_wait(mix, played);
    check_cap(mix, played);
    check_counts(mix, played, shard);
    requests += played.sent.size();
  }
  CHECK(requests > 5000);
}

TEST_CASE("shards with no cap together send what one run does, at the same times") {
  for (uint64_t seed = 1000; seed < 1200; ++seed) {
    CAPTURE(seed);
    Mix mix(seed);
    if (mix.pacing.is_closed_loop() || mix.has_hangs) continue;
    mix.pacing.concurrency.reset();
    mix.pacing.ramp.reset();
    std::map<uint64_t, Nanos> whole;
    const Played one = mix.run();
    for (const Dispatch& dispatch : one.sent) whole[dispatch.id] = dispatch.send_time();
    std::map<uint64_t, Nanos> parts;
    Selection due{.output_tokens = 0};
    for (uint32_t index = 0; index < 3; ++index) {
      const Played part = mix.run({index, 3});
      for (const Dispatch& dispatch : part.sent)
        REQUIRE(parts.emplace(dispatch.id, dispatch.send_time()).second);
      due = combined(due, part.accounts.due);
    }
    REQUIRE(parts == whole);
    REQUIRE(due.rows == one.accounts.due.rows);
    REQUIRE(due.output_tokens == one.accounts.due.output_tokens);
    REQUIRE(due.length() == one.accounts.due.length());
  }
}

TEST_CASE("threads that share a scheduler send each row once, and keep to the cap") {
  constexpr uint32_t threads = 4;
  const Trace trace = trace_of("a@0 a+0 a+0 b@0 c@0 c+0");
  for (const Timing timing : {Timing::closed_loop, Timing::rate}) {
    Scheduler scheduler(
        trace, {.timing = timing, .rate = 1000, .concurrency = 3, .loop = true, .max_rows = 6000},
        {.threads = threads});
    std::atomic<int> in_flight = 0;
    std::atomic<bool> passed_cap = false;
    std::vector<std::vector<uint64_t>> ids(threads);
    const auto drive = [&](uint32_t thread) {
      while (const auto timed = scheduler.next_timed(thread)) {
        for (std::vector due{*timed}; !due.empty();) {
          Dispatch dispatch = due.back();
          due.pop_back();
          if (!scheduler.admit(dispatch, 0ns)) continue;
          if (++in_flight > 3) passed_cap = true;
          scheduler.started(dispatch, 0ns, due);
          ids[thread].push_back(dispatch.id);
          std::this_thread::yield();
          --in_flight;
          scheduler.finished(dispatch, 0ns, due);
        }
      }
    };
    {
      std::vector<std::jthread> running;
      running.reserve(threads);
      for (uint32_t thread = 0; thread < threads; ++thread) running.emplace_back(drive, thread);
    }
    std::set<uint64_t> distinct;
    for (const auto& own : ids) distinct.insert(own.begin(), own.end());
    CHECK(distinct.size() == 6000);
    CHECK(scheduler.accounts().sent == 6000);
    CHECK_FALSE(passed_cap);
  }
}

}  // namespace

}  // namespace replay::test
