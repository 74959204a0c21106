#include "ingest/weka.hpp"

#include <cmath>

#include "base/random.hpp"
#include "cache/blocks.hpp"
#include "results/trace_figures.hpp"

namespace replay::test {
namespace {

/// Each row's stream, in order of time.
std::string streams_of(const std::string& text, const TraceOptions& options = {}) {
  const LoadedTrace loaded = load_text(text, options);
  loaded.require_sound();
  std::vector<std::string> names;
  names.reserve(loaded.trace.rows.size());
  for (const Row& row : loaded.trace.rows) names.push_back(stream_name(loaded.trace, row));
  return join(names, " ");
}

std::string weka_faults(const std::string& text) {
  return error_of([&] { load_text(text).require_sound(); });
}

uint64_t ideal_tokens(const Trace& trace, Sharing sharing = {}) {
  uint64_t ideal = 0;
  for (const BlockTrace::Prompt& row : chain_blocks(trace, trace.rows.size(), sharing).rows)
    ideal += row.ideal;
  return ideal;
}

std::string edited(std::string text, std::string_view from, std::string_view to) {
  REQUIRE(contains(text, from));
  replace_all(text, from, to);
  return text;
}

TEST_CASE("weka: every figure of the real traces is that of their table" * needs_data()) {
  size_t files = 0;
  for_each_line(data_file("weka/README.md"), [&](std::string_view line, bool /*ended*/) {
    std::string plain(line);
    replace_all(plain, ",", "");
    const auto cells = split(plain, '`');
    if (cells.size() != 5 || !line.starts_with("| `") || !contains(cells[2], " / ")) return;
    const std::string name =
        contains(cells[1], "codex") ? "codex" : fmt::format("{}.json", cells[1]);
    CAPTURE(name);
    const LoadedTrace loaded = load_trace({.trace = data_file("weka/" + name)});
    const TreeFigures tree = tree_figures(loaded.trace).at(0);
    CHECK(cells[2] == fmt::format(" | {} | {} | {} | {} | {:.0f} | {} | {} | {} | {} / {} | {} | ",
                                  tree.requests, tree.subagents, tree.streams, tree.root_turns,
                                  std::round(10 * to_seconds(tree.span)) / 10, tree.input_tokens,
                                  tree.output_tokens, tree.peak_context, tree.seen_ids, tree.ids,
                                  ideal_tokens(loaded.trace)));
    ++files;
  });
  CHECK(files == 16);
}

TEST_CASE("weka: a flat list is split into streams, which get AgentX's names") {
  const std::string first = weka_request(0, 1, 8, 1, {1, 2});
  const std::string last = weka_request(90, 1, 12, 1, {1, 2, 3});
  SUBCASE("a title that is asked for first does not take the root's place") {
    CHECK(streams_of(weka_trace("t", {weka_request(-2, 1, 4, 9, {50}), first, last})) == "t t t");
  }
  SUBCASE("a lone short call is auxiliary, and another model never extends a chain") {
    CHECK(streams_of(weka_trace("t", {first, weka_request(5, 1, 12, 1, {1, 2, 9}, "small"),
                                      last})) == "t t::aux:000 t");
  }
  SUBCASE("three forks of one request that overlap are a worker group") {
    std::vector<std::string> entries{first, last};
    for (const int worker : {5, 6, 7})
      entries.push_back(weka_request(worker, 9, 20'000, 5'000, {1, worker}));
    entries.push_back(weka_request(50, 1, 20'000, 5'000, {1, 8}));
    CHECK(streams_of(weka_trace("t", entries)) ==
          "t t::wg:000_000 t::wg:000_001 t::wg:000_002 t::fa:003 t");
  }
  SUBCASE("a shallow fork after an hour is no compaction") {
    const auto after = [](double t) {
      return streams_of(weka_trace(
          "t", {weka_request(0, 1, 12, 1, {1, 2, 3}), weka_request(t, 1, 8, 1, {1, 9})}));
    };
    CHECK(after(3600) == "t t");
    CHECK(after(3602) == "t t::aux:000");
  }
  SUBCASE("a sub-agent's list is split too, its times may be its own, and splitting can be off") {
    const std::string text = weka_trace(
        "t", {first,
              weka_subagent("a", 10, 9,
                            {weka_request(0, 5, 4, 1, {7}), weka_request(11, 5, 8, 1, {7, 8})}),
              last});
    CHECK(streams_of(text) == "t t::sa:a t::sa:a:aux:000 t");
    CHECK(load_text(text).trace.rows[1].time == 10s);
    CHECK(streams_of(text, {.trees = {.splits_agents = false}}) == "t t::sa:a t::sa:a t");
  }
}

TEST_CASE("weka: a reply is cut short so that a later, shorter turn still ends with the user") {
  const Trace trace = load_text(weka_trace("t", {weka_request(0, 1, 4, 99, {1}),
                                                 weka_request(2, 1, 20, 1, {1, 2, 3, 4, 5}),
                                                 weka_request(4, 1, 12, 1, {1, 2, 3})}))
                          .trace;
  const Prompter prompter(trace, {}, 1);
  CHECK(messages_in(whole_body(prompter.tree_body_of({trace.rows[1]}, 1, ""))) == "U4 A4 U12");
  CHECK(messages_in(whole_body(prompter.tree_body_of({trace.rows[2]}, 1, ""))) == "U4 A4 U4");
}

TEST_CASE("weka: text is shared within a tree, and between plays only before the marker") {
  const std::string local = example_a() + edited(example_a(), R"("A")", R"("other")");
  const auto body = [](const std::string& text, size_t row, uint32_t prefix_set,
                       bool shares_system = true) {
    const Trace trace = load_text(text).trace;
    const Prompter prompter(trace, {.shares_system_prompt = shares_system}, 1);
    return whole_body(
        prompter.tree_body_of({.row = trace.rows.at(row), .prefix_set = prefix_set}, 1, ""));
  };
  const auto common = [](const std::string& first, const std::string& second) {
    return first.substr(
        0, static_cast<size_t>(std::ranges::mismatch(first, second).in1 - first.begin()));
  };
  CHECK(common(body(local, 0, 1), body(local, 0, 2)) ==
        Has{R"("},{"role":"user","content":"[rid:)"});
  CHECK_FALSE(contains(common(body(local, 0, 1), body(local, 0, 2)), R"(]\n\n)"));
  CHECK(common(body(local, 0, 1), body(local, 2, 1)) == Has{R"(]\n\n)"});
  CHECK(common(body(local, 0, 1, false), body(local, 0, 2, false)) ==
        Has{R"("system","content":"[rid:)"});
  CHECK_FALSE(contains(body(local, 0, 0), "[rid:"));

  const std::string global =
      edited(local, R"("block_size")", R"("hash_id_scope": "global", "block_size")");
  CHECK_FALSE(contains(common(body(local, 0, 0), body(local, 1, 0)), "user"));
  CHECK(common(body(global, 0, 0), body(global, 1, 0)) == Has{"user"});
  CHECK(ideal_tokens(load_text(local).trace) == 40);
  CHECK(ideal_tokens(load_text(global).trace) == 20 + 12 + 28 + 16);
  CHECK(ideal_tokens(load_text(global, {.shaping = {.copies = 2}}).trace) == 2 * 76);
  CHECK(load_text(global, {.trees = {.allows_global_ids = false}}).findings.faults.at(0).field ==
        "hash_id_scope");
}

TEST_CASE("weka: a fork that has its parent's ids in one message hits only up to the first reply") {
  const Trace trace = load_text(weka_trace("t", {weka_request(0, 1, 4, 4, {1}),
                                                 weka_request(2, 9, 12, 1, {1, 2, 3}),
                                                 weka_request(3, 1, 16, 1, {1, 2, 3, 4})}))
                          .trace;
  CHECK(ideal_tokens(trace) == 4 + 12);
  CHECK(ideal_tokens(trace, {.heeds_messages = true}) == 4 + 4);
}

TEST_CASE("weka: any layout of the JSON gives the same trees") {
  const std::string lines = example_b() + example_c();
  const auto facts = [](const std::string& text) {
    return std::pair(streams_of(text), ideal_tokens(load_text(text).trace));
  };
  CHECK(facts(edited(lines, ", ", ",\r\n  ")) == facts(lines));
  CHECK(facts(edited(edited(lines, "[", "[\n"), ":", " :\t")) == facts(lines));
  CHECK(facts('[' + example_b() + ',' + example_c() + ']') == facts(lines));
  CHECK(facts(edited(lines, "[1, ", R"(["1", )")) == facts(lines));
  CHECK(facts(edited(lines, "[1, 2", "[1.0,2")) == facts(lines));
  CHECK(facts(edited(edited(lines, R"("in")", R"("input_length")"), R"("m")",
                     R"("\"hash_ids\":[")")) == facts(lines));
}

TEST_CASE("weka: lists that repeat parts of earlier ones are read as if each were parsed whole") {
  Random random(3);
  std::vector<std::vector<int>> lists;
  std::vector<std::string> requests;
  for (int t = 0; t < 300; ++t) {
    std::vector<int> ids =
        lists.empty() ? std::vector<int>() : lists[random.below(static_cast<uint32_t>(t))];
    if (random.chance(0.5)) ids.resize(random.below(static_cast<uint32_t>(ids.size()) + 1));
    // 1, 11 and 111 begin alike.
    for (uint32_t more = 1 + random.below(25); more > 0; --more)
      ids.push_back(std::array{1, 11, 111, 2}.at(random.below(4)));
    requests.push_back(weka_request(t, 0, 4 * static_cast<int>(ids.size()), 1, ids));
    lists.push_back(ids);
  }
  const Trace trace = load_text(weka_trace("t", requests)).trace;
  const PrefixTree& tree = trace.id_spaces.back().blocks;
  for (size_t a = 0; a < lists.size(); ++a) {
    const size_t b = random.below(static_cast<uint32_t>(lists.size()));
    CHECK(trace.turn_of(trace.rows[a]).blocks.length == lists[a].size());
    CHECK(tree.shared_length(trace.turn_of(trace.rows[a]).blocks,
                             trace.turn_of(trace.rows[b]).blocks) ==
          std::ranges::mismatch(lists[a], lists[b]).in1 - lists[a].begin());
  }
}

TEST_CASE("weka: a fault names its line, trace, request and field") {
  const auto fault_after = [](std::string_view from, std::string_view to) {
    return weka_faults(edited(example_a(), ", ", ",\n") + edited(example_b(), from, to));
  };
  CHECK(fault_after(R"("in": 16, "out": 2)", R"("in": -1, "out": 2)") ==
        Has{"in: -1 is not a token count; give a whole number, 0 or more (trace 'B', "
            "requests[1].requests[1])"});
  const std::string in_lines = edited(example_a(), ", ", ",\n");
  CHECK(weka_faults(in_lines + "{}") ==
        Has{fmt::format(":{}: requests: missing", std::ranges::count(in_lines, '\n') + 1)});
  const std::vector<std::array<std::string_view, 3>> cases{
      {R"("t": 8, )", "",
       "t: missing; give the seconds from the start of the trace (trace 'B', requests[3])"},
      {R"("t": 8)", R"("t": 1e12)", "is not a time"},
      {"[9]", "[9.5]", "hash_ids: 9.5 is not an exact id"},
      {"[9]", "[9,]", "hash_ids: '9,' is not an exact id"},
      {"[9]", "0", "hash_ids: 0 is not a list"},
      {R"("agent_id": "b")", R"("agent_id": "a")",
       "agent_id: 'a' is that of an earlier sub-agent too"},
      {R"("id": "B")", R"("id": "A")", "id: is that of an earlier trace too"},
      {R"("id": "B", )", "", "id: missing"},
      {R"("block_size": 4)", R"("block_size": 8)", "block_size: is 8, but 4 in the first trace"},
      {R"("block_size": 4)", R"("block_size": 0)", "block_size: 0 is wrong"},
      {R"("block_size": 4)", R"("block_size": 4, "hash_id_scope": "all")",
       R"(is neither "local" nor "global")"},
      {R"("block_size": 4)", R"("block_size": 4, "tool_tokens": 9)",
       "has 2 ids, but tool_tokens and system_tokens fill 3 blocks"},
      {R"("n", "t": 4)", R"("subagent", "t": 4)", "a sub-agent cannot have sub-agents"},
      {R"("n", "t": 8)", R"("x", "t": 8)", R"(type: "x" is unknown)"},
      {"3, 4]}]}\n", "3", "the file ends inside a list"},
      {"4]}]}\n", "4]}", "it is cut short, so complete or remove it (trace 'B')"},
      {R"("out": 9)", R"("out": 9,)", "comma or quote (trace 'B', requests[2])"}};
  for (const auto& [from, to, message] : cases) CHECK(fault_after(from, to) == Has{message});
  CHECK(weka_faults(weka_trace("t", {weka_subagent("a", 0, 1, {})})) ==
        Has{"has no request of the root agent"});
}

TEST_CASE("weka: traces are dropped whole by their context, and then by their number") {
  const std::string text = example_a() + example_b() + example_c();
  CHECK(streams_of(text, {.shaping = {.max_tree_context = 20, .max_trees = 1}}) ==
        "B B::sa:a B::sa:b B::sa:a B");
  CHECK(error_of([&] { load_text(text, {.shaping = {.max_tree_context = 19}}); }) ==
        Has{"no row is left"});
  const Trace cut =
      load_text(example_b(), {.shaping = {.max_output = 1, .spares_subagents = true}}).trace;
  CHECK(cut.rows.front().output_length == 1);
  CHECK(cut.rows.at(2).output_length == 9);
}

}  // namespace
}  // namespace replay::test
