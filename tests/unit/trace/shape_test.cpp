#include "trace/shape.hpp"

#include <set>

#include <fmt/format.h>

#include "base/text.hpp"
#include "cache/blocks.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

constexpr std::string_view uneven_rows = R"(
{"timestamp": 1000, "input_length": 10, "output_length": 50, "kind": "a", "hash_ids": [1]}
{"timestamp": 2000, "input_length": 900, "output_length": 5, "kind": "b", "hash_ids": [1, 2]}
{"timestamp": 3000, "input_length": 10, "output_length": 5, "kind": "a", "session_id": "s"}
{"delay": 500, "input_length": 10, "output_length": 5, "kind": "a", "session_id": "s"}
{"timestamp": 63000, "input_length": 10, "kind": "a"})";

std::string shaped_times(const Shaping& shaping) {
  std::vector<std::string> times;
  for (const Row& row : load_text(uneven_rows, {.shaping = shaping}).trace.rows)
    times.push_back(std::to_string(row.time / 1ms));
  return join(times, " ");
}

TEST_CASE("shaping drops, counts and moves rows") {
  CHECK(shaped_times({}) == "0 1000 2000 2500 62000");
  CHECK(shaped_times({.from_ms = 1000, .to_ms = 2000}) == "0 1000 1500");
  CHECK(shaped_times({.from_ms = 1500, .to_ms = 2000, .raw_offsets = true, .keep_lead = true}) ==
        "500");
  CHECK(shaped_times({.kinds = {"b"}}) == "0");
  CHECK(shaped_times({.max_input = 10, .max_rows = 2}) == "0 2000");
  CHECK(shaped_times({.max_gap = 200ms}) == "0 200 400 600 800");
  const LoadedTrace loaded = load_text(
      uneven_rows, {.shaping = {.max_input = 10, .default_output = 30, .max_output = 20}});
  CHECK(loaded.shaped.dropped_rows == 1);
  CHECK(loaded.trace.rows.front().output_length == 20);
  CHECK(loaded.trace.rows.back().output_length == 20);
  CHECK(error_of([] { shaped_times({.max_input = 1}); }) == Has{"no row is left"});
  CHECK(error_of([] { shaped_times({.kinds = {"c"}}); }) == Has{"the kinds are a, b"});
}

TEST_CASE("copies multiply the load, and keep the trace's span and hit rate") {
  std::string text;
  for (int i = 0; i < 1000; ++i)
    text += fmt::format(R"({{"timestamp": {}, "input_length": 1024, "hash_ids": [{}, {}]}})"
                        "\n",
                        i * 10, i % 10, 100 + i);
  const Trace trace = load_text(text, {.shaping = {.copies = 2.5}}).trace;
  CHECK(trace.rows.size() == doctest::Approx(2500).epsilon(0.002));
  CHECK(trace.span() == 9990ms);
  std::set<uint32_t> indexes;
  for (const Row& row : trace.rows) indexes.insert(row.index);
  CHECK(indexes.size() == trace.rows.size());
  uint64_t hits = 0;
  for (const BlockTrace::Prompt& row : chain_blocks(trace, trace.rows.size()).rows)
    hits += row.ideal / 512;
  CHECK(hits == trace.rows.size() - 30);  // Each copy misses its own ten prefixes once.
}

TEST_CASE("history is appended unless the ids of a turn extend those before") {
  const auto second_turn = [](std::string_view ids, std::optional<bool> append = {}) {
    const Trace trace =
        load_text(
            fmt::format(
                R"({{"session_id": 7, "timestamp": 0, "input_length": 1000, "output_length": 24, "hash_ids": [1, 2]}}
        {{"session_id": 7.0, "input_length": 1500, "hash_ids": {}}})",
                ids),
            {.append_history = append})
            .trace;
    return std::pair(trace.rows.at(1).prompt_length(), chain_blocks(trace, 2).rows.at(1).ideal);
  };
  CHECK(second_turn("[1, 2, 3]") == std::pair(1500U, 1000U));
  CHECK(second_turn("[1, 8, 9]") == std::pair(1500U, 512U));
  CHECK(second_turn("[7, 8, 9]") == std::pair(2524U, 1000U));
  CHECK(second_turn("[7, 8, 9]", false) == std::pair(1500U, 0U));
  CHECK(second_turn("[1, 2, 3]", true).first == 2524);
}

}  // namespace

}  // namespace replay::test
