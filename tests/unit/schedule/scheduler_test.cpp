#include <set>

#include "schedule/played.hpp"

namespace replay::test {
namespace {

Nanos takes_100ms(const Dispatch& /*dispatch*/) { return 100ms; }

/// "a0@0 a1@150": each request's session, turn and send time in ms, in the order of sending.
std::string sends(const Trace& trace, const Played& played) {
  std::vector<std::string> words;
  words.reserve(played.sent.size());
  for (const Dispatch& dispatch : played.sent) {
    const Row& row = trace.rows[dispatch.row];
    words.push_back(fmt::format("{}{}@{}", trace.sessions[row.session].name, row.turn,
                                to_ms(dispatch.send_time())));
  }
  return join(words, " ");
}

/// The same when every request takes 100 ms.
std::string sends(std::string_view words, const Pacing& pacing, Shard shard = {}) {
  const Trace trace = trace_of(words);
  return sends(trace, play(trace, pacing, takes_100ms, {shard}));
}

Pacing closed_loop(uint32_t concurrency, Pacing pacing = {}) {
  pacing.timing = Timing::closed_loop;
  pacing.concurrency = concurrency;
  return pacing;
}

Pacing at_rate(double rate, Pacing pacing = {.arrivals = Arrivals::constant}) {
  pacing.timing = Timing::rate;
  pacing.rate = rate;
  return pacing;
}

/// The request of this line of the trace never ends, and the others take 100 ms.
Played with_hang(const Trace& trace, uint32_t line, const Pacing& pacing,
                 SchedulerOptions options = {}) {
  const auto latency = [&](const Dispatch& dispatch) {
    return trace.rows[dispatch.row].line == line && dispatch.play.lap == 0 ? never_answers : 100ms;
  };
  return play(trace, pacing, latency, options);
}

TEST_CASE("independent rows are sent at their timestamps, whatever is in flight") {
  CHECK(sends("a@0 b@10 c@10 d@250", {}) == "a0@0 b0@10 c0@10 d0@250");
  CHECK(sends("a@0 b@10 c@250", {.speed = 4}) == "a0@0 b0@2.5 c0@62.5");
  CHECK(sends("a@0 b@10 c@250", {.duration = 250ms}) == "a0@0 b0@10");
}

TEST_CASE("a later turn waits for the one before it, and then for its timestamp or its delay") {
  CHECK(sends("a@0 a@30 a@500 a+50 a+0", {}) == "a0@0 a1@100 a2@500 a3@650 a4@750");
  CHECK(sends("a@0 a@1000 a+50", {.speed = 2}) == "a0@0 a1@500 a2@625");

  const Played played = play(trace_of("a@0 a@30 a+50"), {}, takes_100ms);
  CHECK(played.sent[1].due == 30ms);
  CHECK(played.sent[1].dependency_wait == 70ms);
  CHECK(played.sent[2].due == 250ms);
  CHECK(played.sent[2].dependency_wait == 0ms);
  CHECK(played.accounts.due.last_due == 250ms);
  CHECK(played.accounts.due.duration == 250ms);
}

TEST_CASE("a turn that never became due is counted apart from one that was due and unsent") {
  const Played delayed = play(trace_of("a@0 a+10 a+10 a+10"), {.duration = 200ms}, takes_100ms);
  CHECK(delayed.accounts.due.rows == 2);
  CHECK(delayed.accounts.sent == 2);
  CHECK(delayed.accounts.never_due == 2);
  CHECK(delayed.accounts.due.cut);

  const Played timed = play(trace_of("a@0 a@10 a@20 a@30"), {.duration = 200ms}, takes_100ms);
  CHECK(timed.accounts.due.rows == 4);
  CHECK(timed.accounts.sent == 2);
  CHECK(timed.accounts.never_due == 0);
}

TEST_CASE("rows leave a cap in their order, and none does after the duration") {
  CHECK(sends("a@0 b@10 c@20 d@30 e@500", {.concurrency = 2}) == "a0@0 b0@10 c0@100 d0@110 e0@500");
  const Played played =
      play(trace_of("a@0 b@10 c@20"), {.duration = 200ms, .concurrency = 1}, takes_100ms);
  REQUIRE(played.sent.size() == 2);
  CHECK(played.sent[1].cap_wait == 90ms);
  CHECK(played.accounts.due.rows == 3);
}

TEST_CASE("a cap on conversations keeps a slot between turns, and one on requests does not") {
  CHECK(sends("a@0 a+50 b@10", {.concurrency = 1}) == "a0@0 b0@100 a1@200");
  CHECK(sends("a@0 a+50 b@10", {.concurrency = 1, .cap_unit = CapUnit::conversations}) ==
        "a0@0 a1@150 b0@250");
}

TEST_CASE("a closed loop begins a conversation as another ends, with delays but no timestamps") {
  CHECK(sends("a@0 a@9000 b@10 b+30 c@9999", closed_loop(2)) == "a0@0 b0@0 a1@100 b1@130 c0@200");
  CHECK(sends("a@0 b@0 c@0", closed_loop(1, {.duration = 200ms})) == "a0@0 b0@100");
  // The conversation that the duration cuts short keeps its slot.
  CHECK(sends("a@0 a+9000 b@0", closed_loop(1, {.duration = 1s})) == "a0@0");
}

TEST_CASE("a loop goes round until its duration or its count") {
  CHECK(sends("a@0 b@0", closed_loop(1, {.duration = 450ms, .loop = true})) ==
        "a0@0 b0@100 a0@200 b0@300 a0@400");
  CHECK(sends("a@0 a+0 b@0", closed_loop(1, {.loop = true, .max_rows = 4})) ==
        "a0@0 a1@100 b0@200 a0@300");
  CHECK(sends("a@0 a+0", closed_loop(3, {.loop = true, .max_conversations = 2})) ==
        "a0@0 a0@0 a1@100 a1@100");

  const Played counted = play(
      trace_of("a@0"), closed_loop(1, {.duration = 1h, .loop = true, .max_rows = 3}), takes_100ms);
  CHECK(counted.accounts.due.duration == 200ms);
}

TEST_CASE("each lap has its own ids, and its own prefixes unless they are to be shared") {
  const auto prefix_sets = [](Prefixes prefixes) {
    std::string sets;
    std::set<uint64_t> ids;
    const Pacing pacing = closed_loop(1, {.loop = true, .max_rows = 4, .prefixes = prefixes});
    for (const Dispatch& dispatch : play(trace_of("a@0 b@0"), pacing, takes_100ms).sent) {
      sets += std::to_string(dispatch.play.prefix_set);
      ids.insert(dispatch.id);
    }
    CHECK(ids == std::set<uint64_t>{0, 1, 2, 3});
    return sets;
  };
  CHECK(prefix_sets(Prefixes::per_lap) == "0011");
  CHECK(prefix_sets(Prefixes::shared) == "0000");
  CHECK(prefix_sets(Prefixes::per_conversation) == "1234");
}

TEST_CASE("a shuffle has every conversation once a lap, and a random draw does not") {
  const Trace trace = trace_of("a@0 b@0 c@0 d@0 e@0 f@0 g@0 h@0");
  const auto order = [&](Order kind, uint64_t seed) {
    std::string names;
    const Pacing pacing =
        closed_loop(1, {.order = kind, .loop = true, .max_rows = 16, .seed = seed});
    for (const Dispatch& dispatch : play(trace, pacing, takes_100ms).sent)
      names += trace.sessions[trace.rows[dispatch.row].session].name;
    return std::pair(names.substr(0, 8), names.substr(8));
  };
  const std::string all = "abcdefgh";
  const auto [first, second] = order(Order::shuffled, 1);
  CHECK(std::ranges::is_permutation(first, all));
  CHECK(std::ranges::is_permutation(second, all));
  CHECK(std::set{all, first, second, order(Order::shuffled, 2).first}.size() == 4);
  CHECK(order(Order::shuffled, 1).first == first);
  CHECK_FALSE(std::ranges::is_permutation(order(Order::random, 1).first, all));
}

TEST_CASE("a ramp opens the slots at even steps") {
  const Pacing ramped{.duration = 250ms, .ramp = 60ms, .loop = true};
  CHECK(sends("a@0", closed_loop(3, ramped)) ==
        "a0@0 a0@30 a0@60 a0@100 a0@130 a0@160 a0@200 a0@230");
  CHECK(sends("a@0 b@0 c@0 d@0", {.concurrency = 3, .ramp = 60ms}) == "a0@0 b0@30 c0@60 d0@100");
  // A trace that runs out does not wait for the rest of the ramp.
  CHECK(play(trace_of("a@0 b@0"), closed_loop(9, {.ramp = 1h}), takes_100ms).end == 200ms);
}

TEST_CASE("a rate begins the conversations, and their turns keep their own spacing") {
  CHECK(sends("a@0 a@300 b@5000 b+20 c@5001", at_rate(20)) == "a0@0 b0@50 c0@100 b1@170 a1@300");
  CHECK(
      sends("a@0 a@400 b@9000 b@9400", at_rate(20, {.speed = 2, .arrivals = Arrivals::constant})) ==
      "a0@0 b0@50 a1@200 b1@250");
  CHECK(sends("a@0",
              at_rate(10, {.duration = 300ms, .arrivals = Arrivals::constant, .loop = true})) ==
        "a0@0 a0@100 a0@200");
}

TEST_CASE("Poisson arrivals have the rate as their mean, and exponential gaps") {
  const Pacing pacing = at_rate(100, {.duration = 100s, .loop = true, .seed = 3});
  const std::vector<Dispatch> sent = play(trace_of("a@0"), pacing, takes_100ms).sent;
  CHECK(static_cast<double>(sent.size()) == doctest::Approx(10'000).epsilon(0.03));
  double long_gaps = 0;
  for (size_t i = 1; i < sent.size(); ++i)
    long_gaps += sent[i].due - sent[i - 1].due > 10ms ? 1 : 0;
  CHECK(long_gaps == doctest::Approx(10'000 * 0.368).epsilon(0.05));  // 1/e
}

TEST_CASE("shards take the plays in turn") {
  CHECK(sends("a@0 a+0 b@10 c@20", {}, {0, 2}) == "a0@0 c0@20 a1@100");
  CHECK(sends("a@0 b@0 c@0", closed_loop(1, {.loop = true, .max_rows = 6}), {1, 2}) ==
        "b0@0 a0@100 c0@200");
}

TEST_CASE("threads share the timed dispatches, and each gets its own in order of time") {
  const Trace trace = trace_of("a@0 b@10 c@20 d@30 e@40");
  Scheduler scheduler(trace, {.concurrency = 4, .ramp = 45ms}, {.threads = 2});
  const auto share_of = [&](uint32_t thread) {
    std::string times;
    while (const auto next = scheduler.next_timed(thread))
      times += fmt::format("{}{} ", next->opens_slot() ? "slot@" : "", next->due / 1ms);
    return times;
  };
  CHECK(share_of(1) == "10 slot@30 30 ");
  CHECK(share_of(0) == "0 slot@15 20 40 slot@45 ");
}

TEST_CASE("a spawn and a join are edges like a next turn") {
  // Row 0 spawns row 1 as it is sent, and row 2 waits for the ends of both.
  Trace trace = trace_of("a@0 a+0 a+0");
  trace.edges = {{0, 1, 30ms, Edge::After::start}, {0, 2, 5ms}, {1, 2, 0ms}};
  CHECK(sends(trace, play(trace, {}, takes_100ms)) == "a0@0 a1@30 a2@130");
  trace.edges[1].delay = 80ms;  // The later of the two decides, not their sum.
  CHECK(sends(trace, play(trace, {}, takes_100ms)) == "a0@0 a1@30 a2@180");
  trace.edges.pop_back();  // A row that nothing waits for still holds its conversation's slot.
  trace.edges[0].delay = 500ms;
  CHECK(sends(trace, play(trace, closed_loop(1, {.loop = true, .max_conversations = 2}),
                          takes_100ms)) == "a0@0 a2@180 a1@500 a0@600 a2@780 a1@1100");
}

TEST_CASE("the grace period counts from the duration, or else from the last send") {
  const Trace trace = trace_of("a@0 b@5000");
  const Played played = with_hang(trace, 1, {.grace_period = 2s});
  CHECK(played.sent.size() == 2);
  CHECK(played.end == 7s);
  CHECK(played.closing == Closing::grace_over);
  CHECK(with_hang(trace, 1, {.duration = 6s, .grace_period = 2s}).end == 8s);
}

TEST_CASE("a request that hangs holds up the rest for the grace period, and no longer") {
  const Played before_turn = with_hang(trace_of("a@0 a+0 b@5000"), 1, {.grace_period = 2s});
  CHECK(before_turn.end == 7100ms);
  CHECK(before_turn.closing == Closing::silence);
  CHECK(before_turn.accounts.due.rows == 3);  // The turn is lost, not left out.
  CHECK(before_turn.accounts.sent == 2);

  const Trace rows = trace_of("a@0 b@10 c@20");
  CHECK(with_hang(rows, 1, {.concurrency = 1, .grace_period = 2s}).end == 2020ms);
  const Played loop = with_hang(rows, 2, closed_loop(1, {.grace_period = 2s}));
  CHECK(loop.end == 2100ms);
  CHECK(loop.accounts.due.rows == 3);
}

TEST_CASE("tokens keep a run open, and a short grace period does not cut a healthy one") {
  const Trace trace = trace_of("a@0 a+0");
  Scheduler scheduler(trace, {.grace_period = 2s});
  Dispatch first = scheduler.next_timed().value();
  std::vector<Dispatch> released;
  CHECK(scheduler.check_deadline(1h) == Closing::none);  // The client is late, not the server.
  REQUIRE(scheduler.admit(first, 1h));
  scheduler.started(first, 1h, released);
  scheduler.heard(1h + 1500ms);
  CHECK(scheduler.deadline() == 1h + 3500ms);
  CHECK(with_hang(trace, 1, {.grace_period = 2s}, {.hears_tokens = false}).end == 300s);
  CHECK(sends("a@0 b@0 c@0", closed_loop(1, {.grace_period = 0s})) == "a0@0 b0@100 c0@200");
  CHECK(sends("a@0 b@0 c@0", closed_loop(1, {.grace_period = 1ms})) == "a0@0 b0@100 c0@200");
}

TEST_CASE("a warm-up drains whatever the grace period, unless a request is silent") {
  const Trace trace = trace_of("a@0 b@0");
  const Pacing pacing = closed_loop(2, {.loop = true, .max_rows = 4, .grace_period = 0s});
  CHECK(play(trace, pacing, takes_100ms).end == 100ms);
  CHECK(play(trace, pacing, takes_100ms, {.drains = true}).end == 200ms);
  const Pacing patient = closed_loop(2, {.loop = true, .max_rows = 4, .grace_period = 1s});
  CHECK(with_hang(trace, 1, patient, {.drains = true}).end == 1300ms);
}

TEST_CASE("a run that is stopped admits and releases nothing more") {
  const Trace trace = trace_of("a@0 a+0 b@10");
  Scheduler scheduler(trace, {});
  Dispatch first = scheduler.next_timed().value();
  Dispatch second = scheduler.next_timed().value();
  std::vector<Dispatch> released;
  REQUIRE(scheduler.admit(first, 0ms));
  scheduler.started(first, 0ms, released);
  scheduler.stop();
  scheduler.finished(first, 5ms, released);
  CHECK(released.empty());
  CHECK_FALSE(scheduler.admit(second, 10ms));
  CHECK(scheduler.check_deadline(10ms) == Closing::stopped);
}

}  // namespace

}  // namespace replay::test
