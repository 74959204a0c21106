#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "ingest/logs/conversion.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using Turns = ConvertOptions::Turns;

constexpr int64_t epoch_seconds = 1'760'000'000;

std::string some_words(uint64_t seed, size_t count) {
  constexpr std::array words{"the", "of", "and",  "to", "in", "is", "that", "for",  "it",   "as",
                             "was", "on", "with", "be", "by", "at", "this", "have", "from", "or"};
  Random random(seed);
  std::vector<std::string> text(count);
  for (std::string& word : text) word = words.at(random.below(words.size()));
  return join(text, " ");
}

/// A chat request, which each kind of log writes in its own way.
struct LoggedCall {
  int ms = 0;
  std::vector<std::pair<std::string, std::string>> messages;  // Roles and texts.

  /// As a server with ChatML counts our words.
  [[nodiscard]] size_t tokens() const {
    size_t count = 3;
    for (const auto& [role, text] : messages) count += split(text, ' ').size() + 5;
    return count;
  }

  /// `form` has {0} for a message's role and {1} for its text.
  [[nodiscard]] std::string list(
      std::string_view form = R"({{"role":"{0}","content":"{1}"}})") const {
    std::vector<std::string> items;
    items.reserve(messages.size());
    for (const auto& [role, text] : messages)
      items.push_back(fmt::format(fmt::runtime(form), role, text));
    return '[' + join(items, ",") + ']';
  }
};

LoggedCall question_at(int ms, const std::string& text) { return {ms, {{"user", text}}}; }

/// Three turns of four conversations under one system prompt, a call every 50 ms.
std::vector<LoggedCall> four_chats() {
  std::vector<LoggedCall> calls;
  for (uint64_t turn = 0; turn < 3; ++turn) {
    for (uint64_t chat = 0; chat < 4; ++chat) {
      LoggedCall call{50 * static_cast<int>(calls.size()), {{"system", some_words(0, 200)}}};
      for (uint64_t k = 0; k <= 2 * turn; ++k)
        call.messages.emplace_back(k % 2 == 0 ? "user" : "assistant",
                                   some_words(hash_numbers({chat, k}), 60));
      calls.push_back(call);
    }
  }
  return calls;
}

std::string unix_seconds(int ms) {
  return fmt::format("{}.{:03}", epoch_seconds + (ms / 1000), ms % 1000);
}

/// `changes` is fields, each followed by a comma, that replace the usual ones of their names.
std::string litellm_row(const LoggedCall& call, const std::string& changes = "") {
  std::string row = '{' + changes;
  const auto add = [&](std::string_view name, const std::string& json) {
    if (!contains(changes, json_string(name))) row += fmt::format("\"{}\":{},", name, json);
  };
  add("call_type", R"("acompletion")");
  add("status", R"("success")");
  add("model", R"("m")");
  add("startTime", unix_seconds(call.ms));
  add("endTime", unix_seconds(call.ms + 10));
  add("prompt_tokens", std::to_string(call.tokens()));
  add("completion_tokens", "7");
  add("messages", call.list());
  row.back() = '}';
  return row + '\n';
}

std::string log_of(const std::vector<LoggedCall>& calls, const auto& row_of) {
  std::string text;
  for (const LoggedCall& call : calls) text += row_of(call);
  return text;
}

std::string litellm_log(const std::vector<LoggedCall>& calls) {
  return log_of(calls, [](const LoggedCall& call) { return litellm_row(call); });
}

struct ConvertedLog {
  Conversion conversion;
  std::string text;

  /// A field of each row of the trace, with "-" where it is absent.
  [[nodiscard]] std::string column(std::string_view name) const {
    JsonParser parser;
    std::vector<std::string> values;
    for (const std::string_view line : split(trim(text), '\n')) {
      const Json value = parser.parse(line).value_or(Json())[name];
      values.push_back(value.string() ? std::string(value.text()) : (value ? value.dump() : "-"));
    }
    return join(values, " ");
  }

  [[nodiscard]] Trace trace() const {
    return load_text(text, {.block_size = conversion.block_size}).trace;
  }

  [[nodiscard]] uint64_t skipped(Skip reason) const {
    return conversion.skipped.at(static_cast<size_t>(reason)).rows;
  }
};

ConvertedLog convert_files(const std::vector<std::string>& files, const ConvertOptions& options) {
  std::vector<LogFile> logs;
  logs.reserve(files.size());
  for (const std::string_view file : files) {
    logs.push_back({"log", [file]() -> Pieces {
                      return [rest = file]() mutable { return std::exchange(rest, {}); };
                    }});
  }
  ConvertedLog result;
  result.conversion =
      convert_logs(logs, options, [&](std::string_view piece) { result.text += piece; });
  return result;
}

ConvertedLog convert_text(const std::string& log, const ConvertOptions& options = {}) {
  return convert_files({log}, options);
}

std::string refusal_of(const std::string& log, const ConvertOptions& options = {}) {
  return error_of([&] { convert_text(log, options); });
}

ConvertOptions mapping(std::initializer_list<std::string_view> fields) {
  ConvertOptions options;
  for (const std::string_view field : fields) options.map.set(field);
  return options;
}

ptrdiff_t shared_blocks(const Trace& trace, size_t first, size_t second) {
  const auto ids = trace.ids_of(trace.rows.at(first));
  return std::ranges::mismatch(ids, trace.ids_of(trace.rows.at(second))).in1 - ids.begin();
}

TEST_CASE("convert: lengths are the log's, and a turn shares all of the one before") {
  const std::vector<LoggedCall> calls = four_chats();
  const ConvertedLog result = convert_text(litellm_log(calls));
  const Trace trace = result.trace();
  REQUIRE(trace.rows.size() == calls.size());
  for (size_t i = 0; i < calls.size(); ++i) {
    CHECK(trace.rows[i].input_length == calls[i].tokens());
    CHECK(trace.rows[i].time == calls[i].ms * 1ms);
    CHECK(trace.rows[i].id_count == calls[i].tokens() / 16);
    if (i >= 4) CHECK(shared_blocks(trace, i - 4, i) == trace.rows[i - 4].id_count);
  }
  CHECK(result.column("hash_ids").starts_with("[0,1,2,"));
  CHECK(std::abs(shared_blocks(trace, 0, 1) - (208 / 16)) <= 1);
  CHECK(result.conversion.unlinked_turns == 8);
}

TEST_CASE("convert: text is shared within a message too") {
  const std::string document = some_words(1, 800);
  const std::string log = litellm_log({question_at(0, document + " first " + some_words(2, 50)),
                                       question_at(1, document + " second " + some_words(3, 50))});
  CHECK(std::abs(shared_blocks(convert_text(log).trace(), 0, 1) - (803 / 16)) <= 2);
}

TEST_CASE("convert: turns are found by prefix, in whatever order and files the log has them") {
  std::vector<LoggedCall> calls = four_chats();
  const std::string early = litellm_log({calls.begin(), calls.begin() + 6});
  const std::string late = litellm_log({calls.begin() + 6, calls.end()});
  std::ranges::reverse(calls);
  for (const std::vector<std::string>& files :
       {std::vector{early + late}, {litellm_log(calls)}, {late, early}}) {
    CHECK(convert_files(files, {.turns = Turns::prefix}).column("session_id") ==
          "1 2 3 4 1 2 3 4 1 2 3 4");
  }
}

TEST_CASE("convert: calls that overlap are not turns of one conversation") {
  std::string log;
  for (const auto& [start, end] : {std::pair(0, 5), {1, 2}, {3, 4}, {6, 7}}) {
    log += litellm_row(question_at(1000 * start, std::to_string(start)),
                       fmt::format(R"("session_id":"s","endTime":{},)", epoch_seconds + end));
  }
  CHECK(convert_text(log).column("session_id") == "1 2 2 2");
  CHECK(convert_text(log).conversion.overlapping_turns == 1);
  CHECK(convert_text(log, {.turns = Turns::none}).column("session_id") == "- - - -");
}

TEST_CASE("convert: what is skipped is counted by its reason") {
  const LoggedCall call = question_at(0, "hello");
  const std::string unfit =
      litellm_row(call, R"("call_type":"aembedding","completion_tokens":0,)") +
      litellm_row(call, R"("status":"failure",)") +
      litellm_row(call, R"("messages":[{"role":"user","content":[{"type":"image_url"}]}],)") +
      litellm_row(call, R"("call_type":"aimage_generation",)") +
      litellm_row(call, R"("cache_hit":true,)");
  const std::string log = unfit + litellm_row(call, R"("model":"other",)") + litellm_row(call);
  const ConvertedLog result = convert_text(log, {.model = "m"});
  for (const Skip reason : {Skip::failed, Skip::embeddings, Skip::gateway_cache, Skip::other_model})
    CHECK(result.skipped(reason) == 1);
  CHECK(result.skipped(Skip::media) == 2);
  CHECK(result.conversion.requests == 1);
  CHECK(convert_text(log).conversion.models == 2);
  CHECK(refusal_of(unfit) == Has{"no request is left"});
}

TEST_CASE("convert: hidden text is not taken for shared text") {
  for (const auto& [text, tokens] : {std::pair("redacted-by-litellm", 50), {"***", 900}}) {
    const std::string row =
        litellm_row(question_at(0, text), fmt::format(R"("prompt_tokens":{},)", tokens));
    const ConvertedLog result = convert_text(row + row);
    CHECK(result.column("hash_ids") == "- -");
    CHECK(result.conversion.sharing.unknown_prompts == 2);
  }
}

using SpanAttributes = std::vector<std::pair<std::string, std::string>>;

std::string otlp_row(const LoggedCall& call, const SpanAttributes& attributes, int status = 0) {
  std::vector<std::string> items;
  for (const auto& [key, value] : attributes) {
    items.push_back(fmt::format(R"({{"key":"{}","value":{{"{}":{}}}}})", key,
                                key.ends_with("tokens") ? "intValue" : "stringValue",
                                json_string(value)));
  }
  return fmt::format(R"({{"resourceSpans":[{{"scopeSpans":[{{"spans":[{{"status":{{"code":{}}},)"
                     R"("startTimeUnixNano":"{}000000","attributes":[{}]}}]}}]}}]}})"
                     "\n",
                     status, (epoch_seconds * 1000) + call.ms, join(items, ","));
}

/// The call's own span, after an agent's, an HTTP client's and one that failed.
std::string as_spans(const LoggedCall& call) {
  const auto with_usage = [&](const std::string& key, const std::string& value) {
    return SpanAttributes{{"gen_ai.usage.input_tokens", std::to_string(call.tokens())},
                          {"gen_ai.usage.output_tokens", "7"},
                          {key, value}};
  };
  const SpanAttributes own =
      with_usage("gen_ai.input.messages",
                 call.list(R"({{"role":"{0}","parts":[{{"type":"text","content":"{1}"}}]}})"));
  return otlp_row(call, with_usage("gen_ai.operation.name", "invoke_agent")) +
         otlp_row(call, {{"http.method", "POST"}}) + otlp_row(call, own, 2) + otlp_row(call, own);
}

std::string as_numbered_span(const LoggedCall& call) {
  SpanAttributes attributes{{"gen_ai.usage.prompt_tokens", std::to_string(call.tokens())},
                            {"gen_ai.usage.completion_tokens", "7"}};
  for (size_t k = 0; k < call.messages.size(); ++k) {
    attributes.emplace_back(fmt::format("gen_ai.prompt.{}.role", k), call.messages[k].first);
    attributes.emplace_back(fmt::format("gen_ai.prompt.{}.content", k), call.messages[k].second);
  }
  return otlp_row(call, attributes);
}

std::string as_request_and_response(const LoggedCall& call) {
  return fmt::format(R"({{"timestamp":{},"request":{{"messages":{}}},)"
                     R"("response":{{"usage":{{"prompt_tokens":{},"completion_tokens":7}}}}}})"
                     "\n",
                     (epoch_seconds * 1000) + call.ms, call.list(), call.tokens());
}

std::string date_of(const LoggedCall& call) {
  return fmt::format("2025-10-09T08:53:20.{:03}Z", call.ms);
}

/// LiteLLM's spend logs keep the request as a string, and give each call a session of its own.
std::string as_spend_log(const LoggedCall& call) {
  return fmt::format(R"({{"call_type":"acompletion","startTime":"{0}","endTime":"{0}",)"
                     R"("session_id":"{0}","prompt_tokens":{1},"completion_tokens":7,)"
                     R"("messages":"{{}}","proxy_server_request":{2}}})"
                     "\n",
                     date_of(call), call.tokens(),
                     json_string("{\"messages\":" + call.list() + '}'));
}

std::string as_spend_table(const std::vector<LoggedCall>& calls, char separator) {
  const std::string heading = fmt::format(
      "call_type{0}startTime{0}prompt_tokens{0}completion_tokens{0}messages{0}"
      "proxy_server_request\r\n",
      separator);
  return heading + log_of(calls, [&](const LoggedCall& call) {
           std::string request = "{\"messages\":" + call.list() + '}';
           replace_all(request, "\"", "\"\"");
           return fmt::format("acompletion{0}{1}{0}{2}{0}7{0}{{}}{0}\"{3}\"\r\n", separator,
                              date_of(call), call.tokens(), request);
         });
}

TEST_CASE("convert: each layout of one log gives the same trace") {
  const std::vector<LoggedCall> calls = four_chats();
  const auto as_array = [](const std::string& lines) {
    std::string items(trim(lines));
    replace_all(items, "\n", ",\n");
    return "[\n" + items + "\n]";
  };
  const std::string spend_log = log_of(calls, as_spend_log);
  std::string utf16 = "\xFF\xFE";
  for (const char c : "Export\r\n\r\n" + as_spend_table(calls, ';')) utf16 += {c, '\0'};

  const std::string expected = convert_text(litellm_log(calls)).text;
  for (const std::string& log :
       {log_of(calls, as_spans), log_of(calls, as_numbered_span),
        log_of(calls, as_request_and_response), as_array(litellm_log(calls)), spend_log,
        "{\n\"data\": " + as_array(spend_log) + ",\n\"total\": 12\n}", as_spend_table(calls, ','),
        utf16}) {
    CAPTURE(printable(log, 80));
    CHECK(convert_text(log).text == expected);
  }
}

TEST_CASE("convert: each reply of a whole conversation was a request, and it needs a rate") {
  LoggedCall chat;
  LoggedCall sharegpt;
  for (size_t k = 0; k < 4; ++k) {
    const std::string text = some_words(k, 40 + (10 * k));
    chat.messages.emplace_back(k % 2 == 0 ? "user" : "assistant", text);
    sharegpt.messages.emplace_back(k % 2 == 0 ? "human" : "gpt", text);
  }
  for (const std::string& row :
       {"{\"messages\":" + chat.list() + "}\n",
        "{\"conversations\":" + sharegpt.list(R"({{"from":"{0}","value":"{1}"}})") + "}\n"}) {
    CHECK(refusal_of(row) == Has{"--rate R"});
    const ConvertedLog result = convert_text(row + row, {.rate = 4, .constant_arrivals = true});
    CHECK(result.column("timestamp") == "0 - 250 -");
    CHECK(result.column("session_id") == "1 1 2 2");
    CHECK(result.conversion.estimated_inputs == 4);
    const std::vector<Row> rows = result.trace().rows;
    CHECK(rows.at(0).input_length == doctest::Approx(48).epsilon(0.1));
    CHECK(rows.at(1).input_length == doctest::Approx(168).epsilon(0.1));
    CHECK(rows.at(0).output_length == doctest::Approx(50).epsilon(0.1));
    CHECK(rows.at(1).output_length == doctest::Approx(70).epsilon(0.1));
  }
}

TEST_CASE("convert: requests with no reply take max_tokens, and arrive at the rate") {
  const std::string body =
      R"({"model":"m","max_tokens":9,"messages":[{"role":"user","content":"a b"}]})";
  std::string bodies;
  std::string batch = R"({"custom_id":"e","url":"/v1/embeddings","body":{"input":"x"}})";
  for (int k = 0; k < 400; ++k) {
    bodies += body + '\n';
    batch += "\n{\"custom_id\":\"c\",\"body\":" + body + '}';
  }
  for (const std::string& log : {bodies, batch}) {
    const Conversion conversion = convert_text(log, {.rate = 100}).conversion;
    CHECK(conversion.outputs_from_limit == 400);
    CHECK(conversion.output_tokens == 400 * 9);
    CHECK(to_seconds(conversion.span) == doctest::Approx(4).epsilon(0.12));
  }
}

TEST_CASE("convert: token ids are cut into exact blocks") {
  std::string log;
  int seconds = 0;
  for (const char* ids :
       {"0,1,2,3,4,5,6,7,8,9", "0,1,2,3,4,5,6,99,98", "0,1,2,3,4,5,6,7,8,9,5,5,5"}) {
    log += fmt::format(
        R"({{"arrival_time_ns":{}000000000,"prompt_token_ids":[{}],"output_token_ids":[1,2]}})"
        "\n",
        seconds += 2, ids);
  }
  const ConvertedLog result = convert_text(log, {.block_size = 4, .turns = Turns::prefix});
  CHECK(result.column("hash_ids") == "[0,1] [0,2] [0,1,3]");
  CHECK(result.column("timestamp") == "0 2000 4000");
  CHECK(result.column("output_length") == "2 2 2");
  CHECK(result.column("session_id") == "1 - 1");
}

TEST_CASE("convert: --map takes nested fields and the columns of a spreadsheet") {
  const std::string expected =
      R"({"timestamp":0,"input_length":1234,"output_length":5,"kind":"a"})"
      "\n"
      R"({"timestamp":500,"input_length":1234,"output_length":5,"kind":"b"})"
      "\n";
  const std::string log = R"({"at":0,"u":{"fresh":1200,"cached":34,"out":[{"n":5}]},"team":"a"})"
                          "\n"
                          R"({"at":0.5,"u":{"fresh":1200,"cached":34,"out":[{"n":5}]},"team":"b"})";
  CHECK(refusal_of(log) == Has{"at, u.fresh, u.cached, team"});
  CHECK(load_text(log).findings.faults.at(0).message == Has{"--map timestamp=NAME"});
  ConvertOptions options = mapping(
      {"timestamp=at", "input_length=u.fresh+u.cached", "output_length=.u.out[0].n", "kind=team"});
  CHECK(refusal_of(log, options) == Has{"pass --time-unit"});
  options.time_unit = 1s;
  CHECK(convert_text(log, options).text == expected);
  options.map.set("session_id=usr");
  CHECK(refusal_of(log, options) == Has{"no row has a value at 'usr'"});

  std::string sheet = "Started (s);Tokens In;Tokens Out;Team\n0;1.234;5;a\n0,5;1.234;5;b\n;;;\n";
  options = mapping(
      {"timestamp=Started (s)", "input_length=tokens_in", "output_length=Tokens Out", "kind=team"});
  CHECK(convert_text(sheet, options).text == expected);
  replace_all(sheet, "0,5", "1,76893E+18");
  CHECK(refusal_of(sheet, options) == Has{"log:3: Started (s): has lost its last digits"});
}

TEST_CASE("convert: a bad row stops the conversion, unless it may be skipped") {
  const std::string good = litellm_row(question_at(0, "a"));
  const std::string log = good + litellm_row(question_at(1, "b"), R"("prompt_tokens":-1,)") +
                          litellm_row(question_at(2, "c"), R"("startTime":"noon",)") +
                          good.substr(0, 40);
  for (const char* fault : {"log:2: prompt_tokens: is not a token count",
                            "log:3: startTime: is not a time", "log:4: the row is not valid JSON"})
    CHECK(refusal_of(log) == Has{fault});
  CHECK(convert_text(log, {.skips_bad_rows = true}).skipped(Skip::bad_row) == 3);
}

TEST_CASE("convert: a fault that ends the reading names its line, in JSON and in a table") {
  const std::string row = litellm_row(question_at(0, "a"));
  CHECK(refusal_of("[\n" + row + ",\n" + row) == Has{"log:5: the array is never closed"});
  CHECK(refusal_of("arrived_at,num_prefill_tokens,num_decode_tokens\n0,5,5\n1,\"5,5\n") ==
        Has{"log:3: a quote is never closed"});
  CHECK(refusal_of(R"({"id":"t","block_size":4,"requests":[]})") == Has{"log:1: this is a Weka"});
}

}  // namespace
}  // namespace replay::test
