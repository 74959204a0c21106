#include <tuple>

#include <fmt/format.h>

#include "base/text.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

/// "time in ms/input/output" for each row.
std::string table_rows(std::string_view text) {
  const LoadedTrace loaded = load_text(text);
  if (loaded.findings.fault_count > 0) return loaded.findings.list_faults("f");
  std::vector<std::string> rows;
  rows.reserve(loaded.trace.rows.size());
  for (const Row& row : loaded.trace.rows)
    rows.push_back(fmt::format("{}/{}/{}", to_ms(row.time), row.input_length, row.output_length));
  return join(rows, " ");
}

TEST_CASE("a BurstGPT table reads the same however a spreadsheet saved it") {
  for (const char* text : {"Timestamp,Model,Request tokens,Response tokens,Log "
                           "Type\n5,GPT,1472,18,API log\n6.5,GPT,7,2,API log\n",
                           "\xEF\xBB\xBFTimestamp,Request tokens,Response "
                           "tokens,\r\n5,\"1,472\",18,\r\n6.5,7.0, 2 ,\r\n,,,\r\n",
                           "sep=;\nTimestamp;Request tokens;Response tokens\n5;1.472;18\n6,5;7;2",
                           "response_tokens\tNote\ttimestamp\tRequest Tokens\r18\t\"a "
                           "\"\"b\"\",\nc\"\t5\t1 472\r2\t5\" disk\t6.5\t7\r"}) {
    CHECK(table_rows(text) == "0/1472/18 1500/7/2");
  }
}

TEST_CASE("Azure's stamps keep their seven decimals") {
  CHECK(table_rows("TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 "
                   "18:15:46.6805900,374,44\n2023-11-16 18:15:50.9951691,396,109\n") ==
        "0/374/44 4314.5791/396/109");
}

TEST_CASE("a table's times in another unit draw a warning that names it, and its remedy works") {
  const std::string azure = "TIMESTAMP,ContextTokens,GeneratedTokens";
  const std::string burst = "Timestamp,Request tokens,Response tokens";
  const auto table = [](const std::string& heading, const char* first, const char* last) {
    return fmt::format("{}\n{},5,5\n{},5,5\n", heading, first, last);
  };
  const std::vector<std::tuple<std::string, std::string, Nanos>> cases{
      {table(azure, "45246.75", "45246.875"), "d", 3h},
      {table(azure, "45246", "45253"), "d", 7 * 24h},
      {table(burst, "45246.75", "45246.875"), "d", 3h},
      {table(azure, "1700158546680", "1700162146680"), "ms", 1h},
      {table(burst, "1700158546680", "1700162146680"), "ms", 1h},
      {table(azure, "1700158546680000", "1700158547680000"), "us", 1s},
      {table(azure, "0", "250"), "ms", 250ms}};
  for (const auto& [text, unit, span] : cases) {
    CHECK(load_text(text).findings.warnings.at(0) == Has{"pass --time-unit " + unit + " "});
    const LoadedTrace mended = load_text(text, {.time_unit = parse_time_unit(unit)});
    CHECK(mended.findings.warnings.empty());
    CHECK(mended.trace.span() == span);
  }
  CHECK(load_text(table(azure, "1700158546", "1700162146")).findings.warnings.empty());
  CHECK(load_text(table(burst, "45246", "45300")).findings.warnings.empty());
}

TEST_CASE("no row of a table is dropped in silence") {
  const std::string start = "Timestamp,Request tokens,Response tokens\n1,5,5\n";
  CHECK(table_rows(start + "2,many,5\n") ==
        Has{"f:3: Request tokens: \"many\" is not a token count"});
  CHECK(table_rows(start + "2,1,472,5\n") == Has{"f:3: the row has 4 cells"});
  CHECK(table_rows(start + "2,5\n") == Has{"f:3: the row has 2 cells"});
  CHECK(table_rows(start + "2,5,\n") == Has{"f:3: Response tokens: missing"});
  CHECK(table_rows(start + "11/12/2023 18:15,5,5\n") == Has{"f:3: Timestamp"});
  CHECK(table_rows(start + "2,\"5,5\n3,5,5\n") == Has{"f:3: a quote is never closed"});
  CHECK(table_rows("Monday\nTimestamp;Request tokens;Response tokens\n1.250;5;5\n") ==
        Has{"f:3: Timestamp: 1.250 has a mark"});
  CHECK(table_rows("timestamp,in,out\n1,2,3\n") == Has{"it has the columns timestamp, in, out;"});
  CHECK(load_text(start + "2,0,0\n").findings.notices.at(0) == Has{"left out 1 row"});
}

TEST_CASE("BurstGPT's failed requests are left out and counted, and its pins still hold") {
  const std::string heading = "Timestamp,Request tokens,Response tokens\n";
  const LoadedTrace loaded = load_text(heading + "1,5,5\n2,700,0\n3,0,0\n4,6,6\n");
  CHECK(loaded.trace.rows.size() == 2);
  CHECK(loaded.shaped.dropped_rows == 2);
  CHECK(loaded.shaped.changes.at(0) == Has{"left out 2 rows"});
  CHECK(loaded.conversations == 3);
  CHECK(table_rows(heading + "1,5,0\n") == Has{"every row logs a failed request"});
  CHECK(table_rows(heading + "1,x,0\n") == Has{"f:2: Request tokens"});
  CHECK(table_rows("TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15,5,0\n") == "0/5/1");
}

TEST_CASE("BurstGPT's sessions are conversations on request, in the order of their times") {
  const std::string text =
      "Timestamp,Session ID,Request tokens,Response tokens\n"
      "9,a,50,5\n1,a,10,5\n2,,7,5\n3,b,8,5\n4,a,30,0\n5,,7,5\n6,NA,7,5\n7,NA,7,5\n";
  const LoadedTrace apart = load_text(text);
  CHECK(apart.trace.edges.empty());
  CHECK(apart.findings.notices.at(0) == Has{"Session ID is ignored on 3 rows; with --sessions"});

  const LoadedTrace joined = load_text(text, {.table_sessions = true});
  REQUIRE(joined.trace.edges.size() == 1);
  const Row& first = joined.trace.rows.at(joined.trace.edges[0].from);
  const Row& second = joined.trace.rows.at(joined.trace.edges[0].to);
  CHECK(first.line == 3);
  CHECK(second.time == 8s);
  CHECK(second.prompt_length() == 50);
  CHECK(joined.shaped.changes.back() == Has{"2 sessions"});
  CHECK(joined.conversations == apart.conversations);
  CHECK(load_text("Timestamp,Request tokens,Response tokens\n1,5,5\n", {.table_sessions = true})
            .findings.warnings.at(0) == Has{"--sessions has no effect"});
}

TEST_CASE("a stray quote in a table swallows no row, and a quoted line end counts as a line") {
  const std::string start = "Timestamp,Request tokens,Response tokens,Note\r\n";
  CHECK(table_rows(start + "1,5,5,\"a\" b\r\n2,6,6,\"c\"\r\n") == "0/5/5 1000/6/6");
  CHECK(table_rows(start + "1,5,5,\"a\r\nb\"\r\n\r\n2,x,5,\r\n") == Has{"f:5: Request tokens"});
}

TEST_CASE("Bailian rows are in seconds and blocks of 16, and join by their parents") {
  const auto chat = [](int id, int parent, double time, int turn) {
    return fmt::format(
        R"({{"chat_id": {}, "parent_chat_id": {}, "timestamp": {}, "turn": {}, "type": "text", "input_length": 9, "output_length": 1, "hash_ids": [1]}})"
        "\n",
        id, parent, time, turn);
  };
  const Trace trace =
      load_text(chat(7, 5, 3.5, 3) + chat(1, -1, 1, 1) + chat(2, -1, 2, 1) + chat(5, 1, 3.5, 2))
          .trace;
  CHECK(trace.block_size == 16);
  CHECK(trace.span() == 2500ms);
  const Row& second = trace.rows.at(trace.rows[0].next_turn);
  CHECK(second.line == 4);
  CHECK(trace.rows.at(second.next_turn).line == 1);
  CHECK(trace.rows[1].next_turn == Row::none);
  CHECK(second.history_length == 0);
  CHECK(trace.kinds[second.kind] == "text");
  CHECK(load_text(chat(1, 2, 0, 1) + chat(2, 1, 1, 2)).conversations == 1);  // A cycle.
}

}  // namespace

}  // namespace replay::test
