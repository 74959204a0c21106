#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

constexpr std::string_view row_1 =
    R"({"timestamp": 0, "input_length": 1024, "output_length": 5, "hash_ids": [1, 2], "kind": "a"})";
constexpr std::string_view row_2 = R"({"timestamp": 250, "input_length": 30, "output_length": 7})";

/// All of a trace that decides what is sent.
std::string workload(const LoadedTrace& loaded) {
  const Trace& trace = loaded.trace;
  std::string text = loaded.findings.list_faults("");
  for (const Row& row : trace.rows) {
    text += fmt::format("{} {} {} {} {};", row.time.count(), row.input_length, row.output_length,
                        trace.ids_of(row), trace.kinds[row.kind]);
  }
  return text + std::to_string(trace.block_size);
}

LoadedTrace with_timestamps(const std::vector<std::string>& stamps, TraceOptions options = {}) {
  std::string text;
  for (const std::string& stamp : stamps) {
    text += fmt::format(R"({{"timestamp": {}, "input_length": 5, "output_length": 1}})"
                        "\n",
                        stamp);
  }
  return load_text(text, std::move(options));
}

std::vector<double> times_ms(const LoadedTrace& loaded) {
  std::vector<double> times;
  times.reserve(loaded.trace.rows.size());
  for (const Row& row : loaded.trace.rows) times.push_back(to_ms(row.time));
  return times;
}

std::string faults_of(std::string_view text, TraceOptions options = {}) {
  return load_text(text, std::move(options)).findings.list_faults("f");
}

std::string row_with_ids(uint32_t length, size_t count) {
  return fmt::format(R"({{"timestamp": 0, "input_length": {}, "hash_ids": {}}})"
                     "\n",
                     length, std::vector<int>(count, 1));
}

}  // namespace

TEST_CASE("a trace as people save it is the same as the clean file") {
  const std::string clean = fmt::format("{}\n{}\n", row_1, row_2);
  const std::string expected = "0 1024 5 [1, 2] a;250000000 30 7 [] ;512";
  CHECK(workload(load_text(clean)) == expected);
  std::string utf16 = "\xFF\xFE";
  for (const char c : clean) utf16 += {c, '\0'};
  std::string pretty = clean;
  replace_all(pretty, ", ", ",\n  ");
  replace_all(pretty, "{", "{\n  ");
  const auto changed = [&](std::string_view from, std::string_view to) {
    std::string text = clean;
    replace_all(text, from, to);
    return text;
  };
  for (const std::string& variant : {
           std::string(byte_order_mark) + clean,
           changed("\n", "\r\n"),
           changed("\n", "\n\n  \n"),
           std::string(trim(clean)),
           utf16,
           pretty,
           fmt::format("[{},{}]", row_1, row_2),
           fmt::format("[\n  {},\n  {}\n]\n", row_1, row_2),
           changed("1024", "1024.0"),
           changed("1024", "\"1024\""),
           changed("[1, 2]", "[1.0, \"2\"]"),
           changed("7}", R"(7, "hash_ids": null, "kind": NaN, "session_id": null})"),
           changed("7}", R"(7, "note": {"a": [1]}})"),
           changed("input_length", "Input_Length"),
           changed(R"("timestamp": 250, "input_length": 30)",
                   R"("input_length": 30, "timestamp": 250)"),
       }) {
    CAPTURE(variant);
    CHECK(workload(load_text(variant)) == expected);
  }
}

TEST_CASE("equal ids stay equal and different ones different, whatever their type") {
  const auto ids = load_text(R"({"timestamp": 0, "input_length": 10, "hash_ids": [-1, -1, 1,
      18446744073709551615, 9223372036854775808, 9223372036854775809, "a", "a", "b",
      340282366920938463463374607431768211455]})")
                       .trace.ids;
  REQUIRE(ids.size() == 10);
  for (size_t i = 0; i < ids.size(); ++i) {
    for (size_t j = i + 1; j < ids.size(); ++j) {
      CHECK((ids[i] == ids[j]) == (j == i + 1 && (i == 0 || i == 6)));
    }
  }
}

TEST_CASE("rows out of order are sorted stably, with a notice") {
  const LoadedTrace loaded = with_timestamps({"200", "0", "100", "100"});
  CHECK(times_ms(loaded) == std::vector<double>{0, 100, 100, 200});
  CHECK(loaded.trace.rows[1].line == 3);
  CHECK(loaded.trace.rows[2].line == 4);
  CHECK(loaded.findings.notices.at(0) == Has{"not in time order"});
}

TEST_CASE("times count from the first row") {
  const std::vector<double> expected{0, 250};
  CHECK(times_ms(with_timestamps({"1760000000000", "1760000000250"})) == expected);
  CHECK(times_ms(with_timestamps(
            {R"("2025-10-09T08:53:20Z")", R"("2025-10-09T10:53:20.250+02:00")"})) == expected);
  CHECK(times_ms(with_timestamps({"1760000000.5", "1760000000.75"}, {.time_unit = 1s})) ==
        expected);
  CHECK(times_ms(with_timestamps({"-5", "0.25", "0.5", "1e3"})) ==
        std::vector<double>{0, 5.25, 5.5, 1005});
}

TEST_CASE("timestamps that are probably seconds draw a warning") {
  CHECK(with_timestamps({"1760000000.5"}).findings.warnings.at(0) == Has{"--time-unit s"});
  std::vector<std::string> dense(10'000, "0");
  dense.back() = "600";
  CHECK(with_timestamps(dense).findings.warnings.at(0) == Has{"--time-unit s"});
  CHECK(with_timestamps(dense, {.time_unit = 1ms}).findings.warnings.empty());
  CHECK(with_timestamps({"1760000000000", "1760000000250"}).findings.warnings.empty());
}

TEST_CASE("an output_length of 0 is sent as 1, and an absent one as no limit") {
  const LoadedTrace loaded = load_text(R"({"timestamp": 0, "input_length": 5, "output_length": 0})"
                                       "\n"
                                       R"({"timestamp": 1, "input_length": 5})");
  CHECK(loaded.trace.rows.at(0).output_limit() == 1U);
  CHECK_FALSE(loaded.trace.rows.at(1).output_limit().has_value());
  CHECK(loaded.findings.notices.size() == 2);
}

TEST_CASE("kinds that differ only in case draw a notice") {
  std::string other(row_1);
  replace_all(other, R"("a")", R"("A")");
  CHECK(load_text(fmt::format("{}\n{}", row_1, other)).findings.notices.at(0) ==
        Has{"'a' and 'A'"});
}

TEST_CASE("the block size is inferred from every layout") {
  const auto inferred = [](const std::string& text) { return load_text(text).trace.block_size; };
  CHECK(inferred(row_with_ids(1024, 2)) == 512);
  CHECK(inferred(row_with_ids(1030, 3)) == 512);                      // A partial block has an id.
  CHECK(inferred(row_with_ids(200, 3) + row_with_ids(40, 0)) == 64);  // Only whole ones have.
  CHECK(inferred(row_with_ids(160, 10)) == 16);
  CHECK(inferred(row_with_ids(100, 1)) == 512);
  CHECK(inferred(row_with_ids(1280, 10)) == 128);

  const LoadedTrace prefix_only = load_text(row_with_ids(1024, 2) + row_with_ids(9000, 2));
  CHECK(prefix_only.trace.block_size == 512);
  CHECK(prefix_only.findings.fault_count == 0);
  CHECK(prefix_only.findings.warnings.at(0) == Has{"Line 2"});
}

TEST_CASE("too many ids are refused with the sizes that would fit") {
  CHECK(
      faults_of(row_with_ids(20, 2), {.block_size = 512}) ==
      Has{"f:1: hash_ids: 2 ids for an input_length of 20 are too many at block size 512; the row "
          "fits block size 8 or 16"});
  CHECK(faults_of(row_with_ids(5120, 10) + row_with_ids(20, 2)) == Has{"f:2: hash_ids"});
}

TEST_CASE("the row that is blamed is the one that disagrees with most others") {
  const std::string legal = row_with_ids(200, 5) + row_with_ids(32, 2) + row_with_ids(48, 3);
  const std::string odd = row_with_ids(20, 3);
  const std::string sound = row_with_ids(64, 4);
  CHECK(faults_of(legal + odd) ==
        "f:4: hash_ids: 3 ids for an input_length of 20 are too many at block size 16, which most "
        "rows fit; the row fits block size 8. Correct the row or pass --block-size");
  CHECK(faults_of(odd + legal + sound).starts_with("f:1: hash_ids: 3 ids"));

  const LoadedTrace without = load_text(legal);
  CHECK(without.findings.fault_count == 0);
  CHECK(without.trace.block_size == 16);
  CHECK(without.findings.warnings.at(0) == Has{"Line 1 has only 5 ids"});

  // Blocks of 100 tokens: one row fits 64 by chance, which is no reason to take 64.
  CHECK(faults_of(row_with_ids(250, 3) + row_with_ids(1000, 10) + row_with_ids(2000, 20)) ==
        Has{"no size fits most rows"});
}

TEST_CASE("a fault names its line, field and cause") {
  const std::string good = fmt::format("{}\n", row_2);
  const std::vector<std::pair<std::string, std::string_view>> cases{
      {good + R"({"timestamp": 1, "input_len)", "f:2: the row is not valid JSON"},
      {good + R"({"timestamp": 1, "input_length": -4})",
       "f:2: input_length: -4 is not a token count"},
      {good + R"({"timestamp": 1, "input_length": 1.5})", "f:2: input_length: 1.5"},
      {good + R"({"timestamp": 1, "input_length": 16000001})", "limit of 16 M tokens"},
      {good + R"({"input_length": 4})", "f:2: timestamp: missing"},
      {good + R"({"timestamp": 1})", "f:2: input_length: missing"},
      {good + R"({"timestamp": 1, "input_length": 4, "hash_ids": [1.5]})", "f:2: hash_ids: 1.5"},
      {good + R"({"input_length": 4, "session_id": "s", "delay": 1})", "f:2: timestamp: missing"},
      {good + R"({"timestamp": 1, "input_length": 4, "delay": -1})", "f:2: delay: -1"},
      {good + R"({"timestamp": 1, "text_input": "hi", "input_length": 1})", "only one of"},
      {good + R"({"timestamp": 1, "text_input": "hi", "hash_ids": [1]})", "f:2: hash_ids"},
      {good + R"({"timestamp": 1, "messages": [{"content": "hi"}]})", "f:2: messages"},
      {good + R"({"timestamp": 1, "messages": 7})", "f:2: messages"},
      {good + R"({"timestamp": 1, "input_length": 4, "tools": [{}]})", "f:2: tools"},
      {good + R"({"timestamp": 1, "payload": {}})", "f:2: payload"},
      {good + R"({"timestamp": 1, "input_length": 4, "extra": 2})", "f:2: extra"},
      {R"({"id": "a", "hash_id_scope": "local", "requests": []})", "block_size: missing"},
      {good + "{\"x\":" + std::string(300, '[') + std::string(300, ']') + "}", "limit of 256"},
      {"# Monday\n" + good, "no comments"},
      {"", "the file is empty"},
      {"<!DOCTYPE html>\n<html>", "HTML"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:1\n", "Git LFS"},
  };
  for (const auto& [text, expected] : cases) CHECK(faults_of(text) == Has{expected});
}

TEST_CASE("one fault on many rows is listed once, and hides no other") {
  std::string text;
  for (int i = 1; i <= 25; ++i)
    text += fmt::format(R"({{"timestamp": "day {}", "isl": 5, "osl": null}})"
                        "\n",
                        i);
  const Findings findings = load_text(text + R"({"timestamp": 0, "input_length": 0})").findings;
  const std::string listed = findings.list_faults("f");
  const auto lines = split(listed, '\n');
  REQUIRE(lines.size() == 5);
  CHECK(lines[0] == Has{R"(f:1: timestamp: "day 1" is not a time)"});
  CHECK(lines[1] == "  25 rows have this fault, on lines 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ...");
  CHECK(lines[2] ==
        "f:1: input_length: missing; give the prompt's length in tokens, or take it from another "
        "field with `replay convert --map` (the row has 'timestamp', 'isl')");
  CHECK(lines[3] == lines[1]);
  CHECK(lines[4] == Has{"f:26: input_length: 0 is not a token count"});
  CHECK(findings.fault_count == 51);
  CHECK(findings.faults.size() == 20);

  for (const char* twice : {"a\nb\n", "1\n2\n", "{'a': 1}\n{'b': 2}\n",
                            "timestamp,ContextTokens,GeneratedTokens\n1,x,1\n2,y,1"})
    CHECK(faults_of(twice) == Has{"\n  2 rows have this fault, on lines"});
  CHECK(
      faults_of(R"([{"timestamp": 0}, {"timestamp": 1}])").ends_with("\n  2 rows have this fault"));
}

TEST_CASE("the first 20 different faults are listed and the rest counted") {
  Findings findings;
  for (uint32_t line = 1; line <= 25; ++line) findings.add({line, std::to_string(line), "wrong"});
  CHECK(findings.list_faults("f").ends_with("f:20: 20: wrong\n... and 5 more faults"));
}

TEST_CASE("the public traces are read with no flag" * needs_data()) {
  const LoadedTrace mix = load_trace({.trace = data_file("mix/head.jsonl")});
  CHECK(mix.trace.block_size == 64);
  CHECK(mix.trace.rows.size() == 30);
  const LoadedTrace kimi = load_trace({.trace = data_file("mooncake/conversation_trace.jsonl")});
  CHECK(kimi.trace.block_size == 512);
  CHECK(kimi.trace.rows.size() == 12'031);
  CHECK(kimi.identity.sha256 == "b8cbb061a85206d729d91cdc2981f43c9e0d99209dce588d3af5f7934408b9df");
}

}  // namespace replay::test
