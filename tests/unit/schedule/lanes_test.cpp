#include "schedule/lanes.hpp"

#include <map>
#include <set>

#include "base/random.hpp"
#include "cache/blocks.hpp"
#include "ingest/weka.hpp"
#include "results/figures.hpp"
#include "schedule/played.hpp"
#include "schedule/start_point.hpp"

namespace replay::test {
namespace {

/// Both phases of a run in lanes, on virtual time.
struct InLanes {
  Trace trace;
  Pacing pacing;
  std::vector<Dispatch> warmup;
  std::vector<Dispatch> sent;
  Accounts accounts;

  InLanes(Trace played, Pacing how) : trace(std::move(played)), pacing(how) {}

  InLanes(const std::string& text, LaneOptions lanes, std::optional<Nanos> duration = std::nullopt)
      : InLanes(load_text(text, {.shaping = {.aligns_trees = true}}).trace,
                {.timing = Timing::lanes,
                 .duration = duration,
                 .loop = true,
                 .seed = 42,
                 .lanes = lanes}) {}

  InLanes& run(const VirtualRun::Latency& latency, const VirtualRun::Overflows& overflows = {},
               Shard shard = {}) {
    Lanes lanes(trace, pacing, shard);
    for (std::vector<Dispatch>* phase : {&warmup, &sent}) {
      phase->clear();
      Scheduler scheduler(trace, pacing,
                          {.shard = shard, .drains = phase == &warmup, .lanes = &lanes});
      VirtualRun driver(scheduler, latency, overflows);
      while (const auto dispatch = driver.next()) phase->push_back(*dispatch);
      CHECK(scheduler.has_sent_all());
      accounts = scheduler.accounts();
    }
    return *this;
  }

  InLanes& run(Nanos latency, const VirtualRun::Overflows& overflows = {}, Shard shard = {}) {
    return run([=](const Dispatch& /*dispatch*/) { return latency; }, overflows, shard);
  }

  [[nodiscard]] std::string name_of(const Dispatch& dispatch) const {
    const Row& row = trace.rows[dispatch.row];
    return fmt::format("{}/{}", stream_name(trace, row), trace.turn_of(row).turn);
  }

  /// "p/2@0 q/1@3": each turn and its time in seconds. Turns of one instant are sorted by name.
  [[nodiscard]] std::string times(const std::vector<Dispatch>& phase) const {
    std::multiset<std::pair<Nanos, std::string>> sorted;
    for (const Dispatch& dispatch : phase) sorted.emplace(dispatch.send_time(), name_of(dispatch));
    std::vector<std::string> words;
    for (const auto& [time, name] : sorted)
      words.push_back(fmt::format("{}@{}", name, to_seconds(time)));
    return join(words, " ");
  }
  [[nodiscard]] std::string times() const { return times(sent); }
};

LaneOptions from_the_start(uint32_t count = 1) {
  return {.count = count,
          .earliest_start = 0,
          .latest_start = 0,
          .warmup_requests = 0,
          .tree_idle_cap = {}};
}

LaneOptions from_share(double share, uint32_t count = 1) {
  LaneOptions lanes = from_the_start(count);
  lanes.earliest_start = lanes.latest_start = share;
  lanes.idle_cap.reset();
  return lanes;
}

/// For each request: its messages, its limit, and the tokens that were sent before.
std::string prompts_of(const InLanes& played) {
  const Prompter prompter(played.trace, {}, 1);
  BlockSequence blocks(played.trace, {.heeds_messages = true});
  std::vector<std::string> prompts;
  prompts.reserve(played.trace.rows.size());
  for (const Row& row : played.trace.rows) {
    prompts.push_back(fmt::format("{}, {}, {}",
                                  messages_in(whole_body(prompter.tree_body_of({row}, 1, ""))),
                                  row.output_length, blocks.add(row, 0).ideal));
  }
  return join(prompts, "; ");
}

std::pair<uint32_t, uint32_t> theoretical_hit(const Trace& trace) {
  std::pair<uint32_t, uint32_t> ids;
  for (const AgentTurn& turn : trace.agent_turns)
    ids = {ids.first + turn.seen_ids, ids.second + turn.ids};
  return ids;
}

TEST_CASE("lanes: a compacted context stays in the root's stream, and a long delay is capped") {
  InLanes a(example_a(), from_the_start());
  CHECK(prompts_of(a) == "S8 U6, 5, 0; S8 U4 A8 U8, 1, 12; S8 U9, 3, 8");
  CHECK(theoretical_hit(a.trace) == std::pair(5U, 14U));
  CHECK(a.run(1s).times() == "A/0@0 A/1@4 A/2@15");
  CHECK(a.run(7s).times() == "A/0@0 A/1@10 A/2@27");
  CHECK(a.warmup.empty());
}

TEST_CASE("lanes: sub-agents spawn and join, and the lane waits for one in the background") {
  InLanes b(example_b(), from_the_start(), 30s);
  CHECK(prompts_of(b) == "U8, 4, 0; U8, 4, 4; U4, 9, 0; U8 A4 U4, 2, 8; U8 A4 U4, 4, 8");
  CHECK(theoretical_hit(b.trace) == std::pair(5U, 13U));
  CHECK(b.run(1s).times().starts_with("B/0@0 B::sa:a/0@1 B::sa:b/0@1 B::sa:a/1@3 B/1@7 B/0@8 "));
  CHECK(b.run(7s).times() == "B/0@0 B::sa:a/0@7 B::sa:b/0@7 B::sa:a/1@15 B/1@22 B/0@29");
}

TEST_CASE("lanes: a side stream counts from its anchor's start, and a barrier holds it") {
  InLanes c(example_c(), from_the_start());
  CHECK(prompts_of(c) == "U8, 4, 0; U8, 2, 4; U8 A4 U4, 4, 8; U8 U4, 2, 8");
  CHECK(theoretical_hit(c.trace) == std::pair(5U, 11U));
  CHECK(c.run(1s).times() == "C/0@0 C::fa:000/0@1 C/1@3 C::fa:000/1@8");
  CHECK(c.run(7s).times() == "C/0@0 C::fa:000/0@1 C/1@9 C::fa:000/1@16");
}

const std::string& example_d() {
  static const std::string text =
      weka_stream("p", {0, 10, 20, 30, 40, 100}) + weka_stream("q", {0, 8, 16, 24, 40});
  return text;
}

TEST_CASE("lanes: primers, cache pressure, and offsets from the original start points") {
  LaneOptions lanes = from_share(0.25, 2);
  lanes.warmup_requests = 2;
  lanes.idle_cap = 10s;
  InLanes d(example_d(), lanes, 45'500ms);
  d.run(1s);
  CHECK(d.times(d.warmup) == "p/2@0 q/1@3 p/3@4 q/2@4 p/4@5 q/3@5");
  CHECK(d.times() == "q/4@0 p/0@1 p/1@11 p/2@21 p/3@31 p/4@41 p/5@45");
  CHECK(d.sent[1].play.lane == 1U);
  CHECK(d.sent.back().play.lane == 0U);
  CHECK(d.warmup.front().output_length(d.trace.rows[d.warmup.front().row]) == 1);
  CHECK(d.accounts.due.rows == 7);
  CHECK(d.accounts.due.cut);

  SUBCASE("in a burst") {
    d.pacing.lanes.value().starts_in_burst = true;
    CHECK(d.run(1s).times(d.warmup).starts_with("p/2@0 q/1@0 p/3@1 "));
    CHECK(d.times().starts_with("p/5@0 q/4@0 "));
  }
  SUBCASE("for a time, in which finished trees are replaced") {
    d.pacing.lanes.value().warmup_duration = 3500ms;
    CHECK(d.run(1s).times(d.warmup) ==
          "p/2@0 q/1@3 p/3@4 q/2@4 p/4@5 q/3@5 p/5@6 q/4@6 p/0@7 q/0@7");
    CHECK(d.times().starts_with("q/1@0 p/1@2 "));
  }
  SUBCASE("up to a number of rows, at twice the speed") {
    d.pacing.max_rows = 3;
    d.pacing.speed = 2;
    CHECK(d.run(1s).times() == "q/4@0 p/0@1 p/1@6.5");
  }
}

TEST_CASE("lanes: the start points are those of NumPy's generator") {
  CHECK(draw_start_point(42, "x", 0) == 0.8823516154337447);
  CHECK(draw_start_point(42, "x", 1) != draw_start_point(42, "x", 0));
}

TEST_CASE("lanes: a tree's idle cap counts real time, whatever the other cap has skipped") {
  LaneOptions lanes = from_the_start(2);
  lanes.tree_idle_cap = 30s;
  InLanes two(weka_stream("slow", {0, 1000}) + weka_stream("quick", {0, 21, 42, 63, 84}), lanes);
  CHECK(two.run(1s).times() ==
        "quick/0@0 slow/0@0 quick/1@11 quick/2@22 slow/1@31 quick/3@33 quick/4@44");
}

TEST_CASE("lanes: an idle cap passes over a turn that a join holds") {
  LaneOptions lanes = from_the_start();
  lanes.idle_cap = 2s;
  const std::string child =
      weka_subagent("a", 2, 3, {weka_request(2, 1, 4, 1, {7}), weka_request(500, 1, 8, 1, {7, 8})});
  InLanes held(
      weka_trace("t", {weka_request(0, 1, 4, 1, {1}), child, weka_request(60, 1, 8, 1, {1, 2})}),
      lanes);
  CHECK(held.run(1s).times() == "t/0@0 t::sa:a/0@1 t::sa:a/1@4 t/1@5");
}

TEST_CASE("lanes: a start point inside a sub-agent primes both streams, and keeps the join") {
  InLanes b(example_b(), from_share(0.55));
  b.run(1s);
  CHECK(b.times(b.warmup) == "B/0@0 B::sa:a/0@3");
  CHECK(b.times() == "B::sa:a/1@0 B/1@3");
  CHECK(b.run(7s).times() == "B::sa:a/1@0 B/1@7");
}

TEST_CASE("lanes: a context overflow ends its stream, lifts the join, and spawns no later child") {
  InLanes b(example_b(), from_the_start());
  const auto at = [](const InLanes& played, const char* name) {
    return [&played, name](const Dispatch& dispatch) { return played.name_of(dispatch) == name; };
  };
  CHECK(b.run(7s, at(b, "B::sa:a/0")).times() == "B/0@0 B::sa:a/0@7 B::sa:b/0@7 B/1@14");
  CHECK(b.accounts.skipped == 1);

  const std::string late_child =
      weka_trace("t", {weka_request(0, 1, 4, 1, {1}), weka_request(2, 1, 8, 1, {1, 2}),
                       weka_subagent("a", 4, 1, {weka_request(4, 1, 4, 1, {7})})});
  InLanes two(late_child + weka_stream("next", {0}), from_the_start());
  CHECK(two.run(1s, at(two, "t/0")).times() == "t/0@0 next/0@1");
  CHECK(two.accounts.skipped == 2);

  InLanes c(example_c(), from_the_start());
  CHECK(c.run(1s, at(c, "C/0")).times() == "C/0@0 C::fa:000/0@1 C::fa:000/1@8");
}

TEST_CASE("lanes: shards have the start points and the ids that one process would") {
  const LaneOptions lanes{.count = 5, .warmup_requests = 0};
  InLanes played(example_d(), lanes, 200s);
  const auto primers = [&] {
    std::set<std::tuple<uint32_t, std::string, uint64_t>> found;
    for (const Dispatch& one : played.warmup)
      found.emplace(one.play.lane.value(), played.name_of(one), one.id);
    return found;
  };
  played.run(1s);
  auto whole = primers();
  CHECK(whole.size() == 5);
  std::set<uint64_t> ids;
  for (const uint32_t index : {0U, 1U}) {
    played.run(1s, {}, {index, 2});
    for (const auto& primer : primers()) CHECK(whole.erase(primer) == 1);
    for (const Dispatch& dispatch : played.sent) CHECK(ids.insert(dispatch.id).second);
  }
  CHECK(whole.empty());
}

TEST_CASE("agent trees with no lanes are sent at their own times, but after what they wait for") {
  InLanes b(load_text(example_b()).trace, {});
  const auto once = [&](Nanos latency) {
    return b.times(
        play(b.trace, b.pacing, [=](const Dispatch& /*dispatch*/) { return latency; }).sent);
  };
  CHECK(once(1s) == "B/0@0 B::sa:a/0@3 B::sa:b/0@4 B::sa:a/1@5 B/1@8");
  CHECK(once(7s) == "B/0@0 B::sa:a/0@7 B::sa:b/0@7 B::sa:a/1@14 B/1@21");
  b.pacing = {.timing = Timing::closed_loop, .concurrency = 1, .loop = true, .max_rows = 7};
  CHECK(once(1s) == "B/0@0 B::sa:a/0@1 B::sa:b/0@1 B::sa:a/1@3 B/1@7 B/0@8 B::sa:a/0@9");
}

/// "SU" and 14 for "S8 U6".
std::pair<std::string, double> roles_and_tokens(std::string_view messages) {
  std::pair<std::string, double> sums;
  for (const std::string_view message : split(messages, ' ')) {
    sums.first += message.front();
    sums.second += to_number(message.substr(1)).value();
  }
  return sums;
}

/// Requests at any times, in any order, with ids that fork often.
std::vector<std::string> random_requests(Random& random, uint32_t most) {
  std::vector<std::string> requests;
  std::vector<int> ids;
  double t = 0;
  for (uint32_t left = 1 + random.below(most); left > 0; --left) {
    t = random.chance(0.1) ? random.below(40) : t + random.below(8);
    if (random.chance(0.4)) ids.resize(random.below(static_cast<uint32_t>(ids.size()) + 1));
    for (uint32_t more = random.below(4); more > 0; --more)
      ids.push_back(static_cast<int>(random.below(50)));
    const auto length =
        static_cast<int>(1 + random.below((4 * static_cast<uint32_t>(ids.size())) + 6));
    const double api_time = random.below(6);
    requests.push_back(weka_request(t, api_time, length, static_cast<int>(random.below(9)), ids));
  }
  return requests;
}

std::string random_trees(Random& random) {
  std::string text;
  for (const char* id : {"x", "y", "z"}) {
    std::vector<std::string> entries = random_requests(random, 12);
    for (uint32_t left = random.below(4); left > 0; --left) {
      const uint32_t place = 1 + random.below(static_cast<uint32_t>(entries.size()));
      const double t = random.below(40);
      const double seconds = random.below(20);
      entries.insert(entries.begin() + place,
                     weka_subagent(std::to_string(left), t, seconds, random_requests(random, 5)));
    }
    text += weka_trace(id, entries);
  }
  return text;
}

/// The rule for barriers as it is stated, against the few edges that stand for it.
void check_barriers(const Trace& trace, const std::map<uint32_t, std::pair<Nanos, Nanos>>& sent) {
  for (const auto& [later, later_times] : sent) {
    for (const auto& [earlier, earlier_times] : sent) {
      const Row& first = trace.rows[earlier];
      const Row& second = trace.rows[later];
      if (first.session != second.session ||
          trace.stream_of(first).scope != trace.stream_of(second).scope)
        continue;
      const Nanos start = trace.turn_of(second).start;
      if (trace.turn_of(first).start < start && trace.turn_of(first).end <= start)
        CHECK(earlier_times.second <= later_times.first);
    }
  }
}

TEST_CASE(
    "lanes: any trees are played to their end, each turn once, in order and with its length") {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const std::string text = random_trees(random);
    LaneOptions lanes{
        .count = 1 + random.below(3), .earliest_start = 0, .latest_start = 0, .warmup_requests = 0};
    lanes.idle_cap = lanes.tree_idle_cap = 1s * random.below(4);
    if (seed % 2 == 1)
      lanes = {.count = lanes.count, .latest_start = 1, .warmup_requests = random.below(6)};
    InLanes played(text, lanes);
    if (seed % 3 == 0) shape(played.trace, {.max_input = 12, .aligns_trees = true});
    std::map<uint32_t, std::pair<Nanos, Nanos>> sent;
    const bool has_overflows = seed % 4 >= 2;
    played.run(
        [&](const Dispatch& dispatch) {
          const Nanos latency = 100ms * (1 + random.below(50));
          if (!dispatch.is_warmup)
            CHECK(
                sent.try_emplace(dispatch.row, dispatch.send_time(), dispatch.send_time() + latency)
                    .second);
          return latency;
        },
        [&](const Dispatch& /*dispatch*/) { return has_overflows && random.chance(0.1); });
    CHECK(played.accounts.due.rows == sent.size());
    if (seed % 2 == 0) CHECK(sent.size() + played.accounts.skipped == played.trace.rows.size());
    if (seed % 2 == 0) check_barriers(played.trace, sent);

    const Prompter prompter(played.trace, {}, seed);
    for (const Row& row : played.trace.rows) {
      const TreeBody body = prompter.tree_body_of({row}, 1, "");
      const std::string whole = whole_body(body, 1 + seed);
      CHECK(whole.size() == body.size());
      const auto [roles, tokens] = roles_and_tokens(messages_in(whole));
      CHECK(tokens == row.input_length);
      CHECK(roles.back() == 'U');
    }
  }
}

TEST_CASE("lanes: the turns, messages and times are those that AIPerf sent" * needs_data()) {
  std::string text;
  for (const char* number : {"0274", "0277", "0282", "0291"})
    text += read_file(data_file(fmt::format("weka/traces/trace_{}.json", number)));
  InLanes played(text, {.count = 2, .warmup_requests = 0, .tree_idle_cap = {}, .idle_cap = 1s},
                 240s);
  JsonParser parser;
  // Each request of the capture, with ours of the same stream and turn.
  const auto for_each_pair = [&](const std::function<void(Json, const Dispatch&)>& visit) {
    std::multimap<std::string, Dispatch> ours;
    for (const Dispatch& dispatch : played.warmup)
      ours.emplace("warmup " + played.name_of(dispatch), dispatch);
    for (const Dispatch& dispatch : played.sent)
      ours.emplace("profiling " + played.name_of(dispatch), dispatch);
    for_each_line(
        data_file("weka/reference-run/requests.jsonl"), [&](std::string_view line, bool /*ended*/) {
          const Json theirs = parser.parse(line).value();
          const std::string name = fmt::format("{} {}/{}", theirs["phase"].text(),
                                               theirs["stream"].text(), theirs["turn"].dump());
          CAPTURE(name);
          REQUIRE(ours.contains(name));
          visit(theirs, ours.extract(ours.lower_bound(name)).mapped());
        });
  };

  SUBCASE("by the rules of AgentX's harness, which keeps a joining turn's delay") {
    played.pacing.duration = 260s;
    played.run(500ms);
    const Prompter prompter(played.trace, {}, 1);
    for_each_pair([&](Json theirs, const Dispatch& dispatch) {
      const Row& row = played.trace.rows[dispatch.row];
      CHECK(theirs["limit"].integer() == dispatch.output_length(row));
      const auto [their_roles, their_tokens] = roles_and_tokens(theirs["messages"].text());
      const auto [roles, tokens] =
          roles_and_tokens(messages_in(whole_body(prompter.tree_body_of({row}, 1, ""))));
      CHECK(roles == their_roles);
      CHECK(tokens == row.input_length);
      CHECK(tokens == doctest::Approx(their_tokens).epsilon(0.002));
    });
  }
  SUBCASE("by that release's own rules, within its drift of 7 ms a request") {
    played.pacing.lanes.value().as_aiperf_0_12 = true;
    played.run(500ms);
    double requests = 0;

    Figure::Fraction hits;
    for_each_pair([&](Json theirs, const Dispatch& dispatch) {
      const double drift = theirs["sent_s"].number().value() - to_seconds(dispatch.send_time());
      CHECK(drift >= 0);
      ++requests;
      // It took a further 0.15 s to begin its third tree.
      CHECK(drift <= (0.007 * requests) + (dispatch.due > 22s ? 0.2 : 0.02));
      if (dispatch.is_warmup) return;
      hits.sum += played.trace.turn_of(played.trace.rows[dispatch.row]).seen_ids;
      hits.count += played.trace.turn_of(played.trace.rows[dispatch.row]).ids;
    });
    CHECK(requests == 200);
    // Without the drift, two more fit into the duration.
    CHECK(played.warmup.size() + played.sent.size() == 202);
    CHECK(hits.sum == 156'364);
    CHECK(hits.count == 168'846);
  }
}

}  // namespace
}  // namespace replay::test
