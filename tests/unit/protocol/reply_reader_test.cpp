#include "protocol/reply_reader.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "http/transport_error.hpp"
#include "record/measure.hpp"
#include "stub/answer.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

constexpr std::string_view stream_head =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
constexpr std::string_view done = "data: [DONE]\n\n";

std::string chunk(std::string_view bytes) {
  return fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes);
}
std::string event(std::string_view json) { return fmt::format("data: {}\n\n", json); }
std::string delta(std::string_view fields, std::string_view finish = "null") {
  return event(fmt::format(R"({{"choices":[{{"index":0,"delta":{{{}}},"finish_reason":{}}}]}})",
                           fields, finish));
}
std::string token() { return delta("\"content\":\"\xC3\xA9\""); }
std::string finish(std::string_view reason = "length") {
  return delta("", fmt::format("\"{}\"", reason));
}
std::string usage(int tokens, std::string_view more = "") {
  return event(fmt::format(
      R"({{"choices":[],"usage":{{"prompt_tokens":90,"completion_tokens":{}{}}}}})", tokens, more));
}
std::string stream(std::initializer_list<std::string_view> events) {
  std::string bytes(stream_head);
  for (const std::string_view text : events) bytes += chunk(text);
  return bytes + "0\r\n\r\n";
}

std::string digest(const Reply& reply) {
  if (reply.failure) {
    return fmt::format("{} {}: {}", name_of(reply.failure->cause), reply.failure->code.value_or(0),
                       reply.failure->message);
  }
  return fmt::format("{} chunks, usage {}/{}/{}", reply.chunks.size(),
                     reply.usage.prompt.value_or(-1), reply.usage.completion.value_or(-1),
                     reply.usage.cached.value_or(-1));
}

/// Reads a response in a first piece of `first` bytes and others of `step`, and then its end.
std::string read_in_pieces(std::string_view bytes, size_t first, size_t step,
                           Endpoint endpoint = Endpoint::chat) {
  ReplyReader reader(endpoint);
  for (size_t size = first; !bytes.empty() && !reader.is_over(); size = step) {
    reader.feed(bytes.substr(0, size), 0ns);
    bytes.remove_prefix(std::min(size, bytes.size()));
  }
  reader.close();
  return digest(reader.finish(std::nullopt, 0ns));
}

/// What a response reads as, which must be the same wherever it is cut.
std::string read(std::string_view bytes, Endpoint endpoint = Endpoint::chat) {
  std::string whole = read_in_pieces(bytes, bytes.size(), 0, endpoint);
  for (size_t cut = 1; cut < bytes.size(); ++cut)
    REQUIRE(read_in_pieces(bytes, cut, bytes.size(), endpoint) == whole);
  REQUIRE(read_in_pieces(bytes, 1, 1, endpoint) == whole);
  return whole;
}

/// The record of a stream whose events come at these times, in ms.
Record timed(const std::vector<std::pair<int, std::string>>& events) {
  ReplyReader reader;
  reader.feed(stream_head, 0ns);
  for (const auto& [ms, text] : events) reader.feed(chunk(text), ms * 1ms);
  const Nanos end = events.back().first * 1ms;
  reader.feed("0\r\n\r\n", end);
  Record record{.input_length = 82, .due = 0s, .start = 1s};
  measure(reader.finish(std::nullopt, end), record);
  return record;
}

}  // namespace

TEST_CASE("a Messages stream counts its whole prompt, and the last value of each count") {
  const auto start = [](std::string_view counts) {
    return event(fmt::format(
        R"({{"type":"message_start","message":{{"usage":{{{},"output_tokens":1}}}}}})", counts));
  };
  const auto end = [](std::string_view counts) {
    return event(fmt::format(
               R"({{"type":"message_delta","delta":{{"stop_reason":"max_tokens"}},"usage":{{{}}}}})",
               counts)) +
           event(R"({"type":"message_stop"})");
  };
  const auto of = [](std::initializer_list<std::string_view> events) {
    return read(stream(events), Endpoint::messages);
  };
  const std::string whole = start(R"("input_tokens":90)");
  const std::string text = event(R"({"type":"content_block_delta","delta":{"text":"a"}})");
  const std::string no_tokens =
      event(R"({"type":"ping"})") +
      event(R"({"type":"content_block_delta","delta":{"signature":"s"}})") +
      event(R"({"type":"content_block_start","content_block":{"type":"text","text":""}})");
  CHECK(
      of({start(
              R"("input_tokens":6,"cache_read_input_tokens":64,"cache_creation_input_tokens":20)"),
          no_tokens, text, text, end(R"("input_tokens":null,"output_tokens":3)")}) ==
      "2 chunks, usage 90/3/64");
  CHECK(of({whole, text,
            end(R"("input_tokens":26,"cache_read_input_tokens":64,"output_tokens":1)")}) ==
        "1 chunks, usage 90/1/64");
  CHECK(of({whole, text, end(R"("output_tokens":1)"), done}) == "1 chunks, usage 90/1/-1");
  CHECK(of({whole, text, text, end("")}) == "2 chunks, usage 90/-1/-1");
  CHECK(
      of({whole,
          event(
              R"({"type":"content_block_start","content_block":{"type":"tool_use","name":"ls"}})"),
          end(R"("output_tokens":4)")}) == "1 chunks, usage 90/4/-1");
  CHECK(of({whole, text, "event: error\n", event(R"({"type":"error","error":{"message":"x"}})")}) ==
        "stream_error 0: x");
  CHECK(of({whole, text}).starts_with("cut_stream"));
}

TEST_CASE("a Responses stream ends well at its limit, and repeats count nothing") {
  const auto end = [](std::string_view status, std::string_view more = "") {
    return event(fmt::format(
        R"({{"type":"response.{0}","response":{{"status":"{0}",{1}"usage":{{"input_tokens":90,)"
        R"("input_tokens_details":{{"cached_tokens":64}},"output_tokens":2}}}}}})",
        status, more));
  };
  const auto of = [](std::initializer_list<std::string_view> events) {
    return read(stream(events), Endpoint::responses);
  };
  const std::string text = event(R"({"type":"response.output_text.delta","delta":"a"})");
  const std::string no_tokens =
      event(
          R"({"type":"response.output_item.added","item":{"type":"function_call","name":"ls"}})") +
      event(R"({"type":"response.output_text.done","text":"aa"})");
  CHECK(of({text, text, no_tokens, end("completed", R"("error":null,)"), done}) ==
        "2 chunks, usage 90/2/64");
  CHECK(of({text, end("incomplete", R"("incomplete_details":{"reason":"max_output_tokens"},)")}) ==
        "1 chunks, usage 90/2/64");
  CHECK(of({text, end("failed", R"("error":{"message":"x"},)")}) == "stream_error 0: x");
  CHECK(of({text, end("failed")}).starts_with("stream_error"));
  CHECK(of({text, event(R"({"type":"error","code":"c","message":"x"})")}) == "stream_error 0: x");
  CHECK(of({text}).starts_with("cut_stream"));
}

TEST_CASE("every engine's stream is read, cut at every byte") {
  const std::string role = delta(R"("role":"assistant","content":"")");
  const std::string last = delta(R"("content":"x")", R"("length")");
  const std::string cached = usage(2, R"(,"prompt_tokens_details":{"cached_tokens":64})");
  const std::string two = "2 chunks, usage 90/2/64";
  SUBCASE("vLLM") {
    CHECK(read(stream({role, ": keep-alive\n\n", delta(R"("reasoning":"Hm")"), last, cached,
                       done})) == two);
  }
  SUBCASE("SGLang") {
    CHECK(read(stream({role, delta(R"("content":"x","reasoning_content":null,"tool_calls":null)"),
                       token(), finish(),
                       event(R"({"choices":[],"sglext":{"cached_tokens_details":{"device":64}}})"),
                       cached, done})) == two);
  }
  SUBCASE("TensorRT-LLM") {
    CHECK(read(stream({event(R"({"choices":[{"delta":{"role":"assistant"}}]} )"),
                       delta(R"("content":"")"), token(), last, cached, "data: [DONE] \n\n"})) ==
          two);
  }
  SUBCASE("Dynamo") {
    CHECK(read(stream({":\n\n", delta(R"("role":"assistant","content":"x")"),
                       delta(R"("reasoning":"a","reasoning_content":"a")"), finish("stop"), cached,
                       done})) == two);
  }
  SUBCASE("ATOM writes its last three events at once") {
    CHECK(read(stream({role, token(), token(), finish("stop") + cached + std::string(done)})) ==
          two);
  }
  SUBCASE("usage on every chunk is cumulative") {
    CHECK(
        read(stream(
            {event(
                 R"({"choices":[{"text":"a"}],"usage":{"prompt_tokens":90,"completion_tokens":1}})"),
             event(R"({"choices":[{"text":"b","finish_reason":"length"}],"usage":null})"),
             cached})) == two);
  }
  SUBCASE("other spellings of usage") {
    CHECK(
        read(stream(
            {token(), last,
             event(
                 R"({"usage":{"input_tokens":90,"output_tokens":2,"prompt_cache_hit_tokens":64}})")})) ==
        two);
  }
  SUBCASE("half a character, NaN, and data that is not JSON") {
    CHECK(read(stream({delta("\"content\":\"\xC3\""), event("ping"),
                       delta(R"("content":"\ud83d","p":NaN)"), finish(), cached})) == two);
  }
  SUBCASE("CRLF, no space, an interim response, and a body that ends with the connection") {
    std::string events = token() + last + cached;
    replace_all(events, "\n", "\r\n");
    replace_all(events, "data: ", "data:");
    CHECK(read("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\n\r\n" + events) == two);
  }
}

TEST_CASE("an event of 1 MB is one chunk") {
  const std::string bytes =
      stream({delta(fmt::format(R"("content":"{}")", std::string(1'000'000, 'x'))), finish()});
  CHECK(read_in_pieces(bytes, 1, 1400) == "1 chunks, usage -1/-1/-1");
}

TEST_CASE("a stream that goes wrong is a failure that keeps the server's message") {
  const std::string nested =
      event(R"({"error":{"message":"boom","type":"x","param":null,"code":500}})");
  CHECK(read(stream({token(), token(), nested, done})) == "stream_error 500: boom");
  CHECK(read(stream({nested, done})) == "stream_error 500: boom");
  CHECK(read(stream({token(), finish(), nested, usage(1), done})) == "stream_error 500: boom");
  CHECK(read(std::string(stream_head) + chunk(nested)) == "stream_error 500: boom");
  CHECK(read(stream({event(R"({"error":{"message":"boom","code":null}})")})) ==
        "stream_error 0: boom");
  CHECK(read(stream({event(R"({"error":"boom"})")})) == "stream_error 0: boom");
  CHECK(read(stream({event(R"({"object":"error","message":"boom","code":503})")})) ==
        "stream_error 503: boom");
  CHECK(read(stream({token(), "event: error\n: boom\n\n"})) == "stream_error 0: boom");
  CHECK(read(stream({"error: {\"code\":500,\"message\":\"boom\"}\n\n"})) ==
        "stream_error 500: boom");
  CHECK(read(stream({token(), finish("abort"), usage(1), done})) ==
        Has{"stream_error 0: the server gave up"});
  CHECK(read(stream({})) == "cut_stream 0: the reply ended after 0 chunks with no finish_reason");
  CHECK(read(stream({token(), done})) == Has{"cut_stream 0: the reply ended after 1 chunk"});
  CHECK(read(std::string(stream_head) + chunk(token())) ==
        "cut_stream 0: the server hung up after 1 chunk");
  CHECK(read(std::string(stream_head) + chunk(token() + finish())) == Has{"cut_stream"});
}

TEST_CASE("an event that only looks like those before it is read for what it is") {
  const auto after_a_token = [](const std::string& next) {
    return timed({{1, token()}, {2, next}, {3, token()}, {4, finish()}});
  };
  CHECK(after_a_token(delta(R"("content":"other")")).chunks.size() == 3);
  CHECK(after_a_token(delta(R"("content":"")")).chunks.size() == 2);
  CHECK(after_a_token(delta(R"("content":"a\")")).garbled);
  CHECK(after_a_token("event: error\n" + token()).failure.has_value());
  CHECK(after_a_token(delta(R"("content":"a"}}],"error":"boom","more":[{"b":{"c":"d")"))
            .failure.has_value());

  const std::string thought = delta(R"("reasoning":"Hm")");
  const Record answered = timed({{1, thought}, {2, thought}, {3, token()}, {4, finish()}});
  CHECK(answered.metrics[Metric::first_output_token] == 3);

  const std::string counted =
      event(R"({"choices":[{"text":"a"}],"usage":{"completion_tokens":7}})");
  CHECK(read(stream({counted, usage(3), counted, finish()})) == "2 chunks, usage 90/7/-1");

  // Mended, the first event's text is its other string, which must not become the gap.
  const auto half_character = [](std::string_view object) {
    return event(fmt::format(R"({{"object":"{}","choices":[{{"text":"{}"}}]}})", object, "\xC3"));
  };
  CHECK(read(stream({half_character("\uFFFD"), half_character("error"), finish()})) ==
        Has{"stream_error"});
}

TEST_CASE("an error status keeps its body, and an overflow is told apart") {
  CHECK(read(plain_response(529, R"({"message":"busy"})")) ==
        R"(http_status 529: {"message":"busy"})");
  CHECK(read(plain_response(502, "")) == "http_status 502: Bad Gateway");
  for (const char* message :
       {"This model's maximum context length is 8", "longer than the maximum model length",
        "exceeds the maximum allowed length", "max_completion_tokens is too large",
        "should not exceed max_num_tokens", "context_length_exceeded", "Prompt is too long",
        "over the maximum context"}) {
    CHECK(read(error_response(400, message)) == Has{"context_overflow 400"});
  }
  CHECK(read(error_response(500, "context length")) == Has{"context_overflow 500"});
  CHECK(read(error_response(400, "bad top_p")) == Has{"http_status 400"});
}

TEST_CASE("a 200 that is no stream is a success if it is a completion") {
  CHECK(
      read(plain_response(
          200,
          R"( {"choices":[{"message":{"content":"a"}}],"usage":{"prompt_tokens":9,"completion_tokens":1}})")) ==
      "0 chunks, usage 9/1/-1");
  CHECK(
      read(plain_response(200, "<html>Sign in</html>", "text/html")) ==
      "bad_reply 0: the reply is not a completion (Content-Type: text/html): <html>Sign in</html>");
  CHECK(read(plain_response(200, R"({"status":"ok"})")) == Has{"bad_reply"});
  CHECK(read(plain_response(200, R"({"error":{"message":"boom"}})")) == "stream_error 0: boom");
  CHECK_THROWS_AS(read("SSH-2.0-OpenSSH_9\r\n\r\n"), TransportError);
}

TEST_CASE("real captures are read, cut at every byte" * needs_data()) {
  const auto capture = [](const char* name) { return read(read_file(data_file("wire") / name)); };
  CHECK(capture("llama.cpp/03-chat-stream.http") == "8 chunks, usage 48/8/0");
  CHECK(capture("llama.cpp/04-chat-stream-cached.http") == "8 chunks, usage 48/8/47");
  CHECK(capture("llama.cpp/05-chat.http") == "0 chunks, usage 48/8/0");
  CHECK(capture("llama.cpp/06-completions-stream-token-ids.http") == "8 chunks, usage 40/8/0");
  CHECK(capture("llama.cpp/07-context-too-long.http") == Has{"context_overflow 400"});
  CHECK(capture("vllm/03-chat-stream.http") == "8 chunks, usage 48/8/-1");
  CHECK(capture("vllm/04-chat-stream-cached.http") == "8 chunks, usage 48/8/32");
  CHECK(capture("vllm/05-chat.http") == "0 chunks, usage 48/8/-1");
  CHECK(capture("vllm/06-completions-stream-token-ids.http") == "8 chunks, usage 40/8/-1");
  CHECK(capture("vllm/07-context-too-long.http") == Has{"context_overflow 400"});
}

TEST_CASE("only chunks with content are timed") {
  const Record record = timed({{0, delta(R"("role":"assistant","content":"")")},
                               {200, token()},
                               {220, token()},
                               {300, finish()},
                               {500, usage(2)}});
  CHECK(record.chunks == std::vector<Nanos>{200ms, 220ms});
  CHECK(record.metrics[Metric::ttft] == 200);
  CHECK(record.metrics[Metric::itl] == 20);
  CHECK(record.metrics[Metric::latency] == 220);
  CHECK(record.metrics[Metric::full_decode] == 300);
  CHECK(record.metrics[Metric::ttft_from_due] == 1200);
  CHECK(record.metrics[Metric::input_tokens] == 90);
  CHECK(record.end == 1500ms);
}

TEST_CASE("reasoning and tool calls are tokens, and the first answer token is its own figure") {
  const std::string thought = delta(R"("reasoning_content":"Hm")");
  const Record both =
      timed({{100, thought},
             {2000, token()},
             {2000, finish()},
             {2000, usage(5, R"(,"completion_tokens_details":{"reasoning_tokens":4})")}});
  CHECK(both.metrics[Metric::ttft] == 100);
  CHECK(both.metrics[Metric::first_output_token] == 2000);
  CHECK(both.metrics[Metric::answer_tokens] == 1);
  CHECK(both.metrics[Metric::output_tokens] == 5);
  const Record reasoning = timed({{100, thought}, {100, finish()}});
  CHECK(reasoning.metrics[Metric::ttft] == 100);
  CHECK_FALSE(reasoning.metrics[Metric::first_output_token].has_value());
  const Record tool = timed({{50, delta(R"("tool_calls":[])")},
                             {100, delta(R"("tool_calls":[{"function":{"name":"f"}}])")},
                             {100, finish("tool_calls")}});
  CHECK(tool.metrics[Metric::ttft] == 100);
}

TEST_CASE("a tool call's ITL leaves out the tokens that its parser swallowed before it") {
  // At 10 ms a token: `thoughts` chunks, then the name after 10 tokens, then 20 of arguments.
  const auto itl = [](int thoughts, int pause_ms) {
    std::vector<std::pair<int, std::string>> events;
    events.reserve(64);
    int ms = 100;
    for (int k = 0; k < thoughts; ++k) events.emplace_back(ms += 10, delta(R"("reasoning":"Hm")"));
    events.emplace_back(ms += 100, delta(R"("tool_calls":[{"function":{"name":"f"}}])"));
    ms += pause_ms;
    for (int k = 0; k < 20; ++k)
      events.emplace_back(ms += 10, delta(R"("tool_calls":[{"function":{"arguments":"a"}}])"));
    events.emplace_back(ms, finish("tool_calls") + usage(thoughts + 30));
    return timed(events).metrics[Metric::itl];
  };
  CHECK(itl(0, 0) == 10);
  CHECK(itl(40, 0) == 10);
  CHECK_FALSE(itl(0, 60).has_value());  // The pause may be a stall, or more swallowed tokens.
}

TEST_CASE("usage on each chunk leaves out exactly the tokens of the first") {
  std::vector<std::pair<int, std::string>> events;
  events.reserve(100);
  for (int count = 4; count <= 100; ++count) {
    events.emplace_back(10 * count,
                        fmt::format(R"(data: {{"choices":[{{"delta":{{"content":"x"}}}}],)"
                                    R"("usage":{{"completion_tokens":{}}}}})"
                                    "\n\n",
                                    count));
  }
  events.emplace_back(1000, finish() + usage(100));
  CHECK(timed(events).metrics[Metric::itl] == 10);
}

TEST_CASE("tokens come from usage, and are estimates without it") {
  std::vector<std::pair<int, std::string>> events;
  for (int ms = 40; ms <= 200; ms += 40) events.emplace_back(ms, token());
  events.emplace_back(200, finish());
  const Record estimated = timed(events);
  CHECK(estimated.estimated);
  CHECK(estimated.metrics[Metric::input_tokens] == 82);
  CHECK(estimated.metrics[Metric::output_tokens] == 5);
  CHECK(estimated.metrics[Metric::itl] == 40);

  events.emplace_back(200, usage(6));
  const Record counted = timed(events);
  CHECK_FALSE(counted.estimated);
  CHECK(counted.metrics[Metric::output_tokens] == 6);
  CHECK(counted.metrics[Metric::itl] == 160.0 / 5);
}

TEST_CASE("tokens with no text, as special ones have none, are not taken for hidden ones") {
  const auto with_empty_events = [](int from, int to) {
    std::vector<std::pair<int, std::string>> events;
    for (int i = 1; i <= 20; ++i)
      events.emplace_back(10 * i, i >= from && i <= to ? delta(R"("content":"")") : token());
    events.emplace_back(200, finish() + usage(20));
    return timed(events).metrics[Metric::itl];
  };
  CHECK(with_empty_events(5, 14) == 10);
  CHECK(with_empty_events(11, 20) == 10);
}

TEST_CASE("a finish_reason by which the server gives up is a failure") {
  for (const char* reason :
       {"abort", "aborted", "cancelled", "timeout", "unschedulable: no room", "error"})
    CHECK(read(stream({token(), finish(reason), done})) == Has{"stream_error"});
  for (const char* reason : {"stop", "eos", "length", "stop_151645"})
    CHECK(read(stream({token(), finish(reason), done})) == Has{"1 chunks"});
}

TEST_CASE("each engine's words for a prompt that is too long are a context overflow") {
  for (const char* message :
       {"default_max_tokens (-5) must be greater than 0, as max_seq_len is 4096",
        "Input length 9000 exceeds maximum input length 8192",
        "max_tokens=9000 cannot be greater than max_model_len=8192"}) {
    CHECK(read(error_response(400, message)) == Has{"context_overflow"});
  }
  CHECK(read(error_response(400, "temperature must be greater than 0")) == Has{"http_status"});
}

TEST_CASE("usage of zero beside real tokens is no usage") {
  const Record record =
      timed({{10, token()},
             {20, finish()},
             {20, event(R"({"usage":{"prompt_tokens":0,"completion_tokens":0}})")}});
  CHECK(record.estimated);
  CHECK(record.metrics[Metric::input_tokens] == 82);
  CHECK(record.metrics[Metric::output_tokens] == 1);
}

TEST_CASE("a stream that finishes with no token fails, and a broken event is noted") {
  CHECK(read(stream({finish("stop"), usage(0), done})) ==
        Has{"bad_reply 0: the stream finished without"});
  CHECK(read(stream({finish(), usage(1), done})) ==
        "0 chunks, usage 90/1/-1");  // A token with no text.
  CHECK(timed({{1, event("{\"cho")}, {2, token()}, {3, finish()}}).garbled);
  CHECK_FALSE(timed({{1, event("ping")}, {2, token()}, {3, finish()}}).garbled);
}

TEST_CASE("a reply of one token has no ITL") {
  CHECK_FALSE(
      timed({{10, token()}, {20, finish()}, {20, usage(1)}}).metrics[Metric::itl].has_value());
}

}  // namespace replay::test
