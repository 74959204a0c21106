#include "stub/handler.hpp"

#include <optional>

#include <fmt/format.h>

#include "protocol/reply_reader.hpp"
#include "scrape/prometheus.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

/// A stub on virtual time.
class StubRig {
 public:
  explicit StubRig(StubOptions options) : options_(std::move(options)) {}

  Answer ask(Nanos time, std::string_view words, uint32_t tokens, const BodyOptions& body = {}) {
    return handler_.answer(
        {.method = "POST", .target = fmt::format("/v1{}", api_of(body.endpoint).route)},
        BodyMaker(body).make(words, tokens), Clock::time_point(time));
  }

  /// Its times count from 0, and not from the request.
  Reply reply(Nanos time, std::string_view words, uint32_t tokens, const BodyOptions& body = {}) {
    Answer answer = ask(time, words, tokens, body);
    return read_to_end(answer, time, body.endpoint);
  }

  static Reply read_to_end(Answer& answer, Nanos time, Endpoint endpoint = Endpoint::chat) {
    ReplyReader reader(endpoint);
    reader.keep_text();
    for (; true; time = answer.next_due().time_since_epoch()) {
      std::string bytes;
      answer.append_due(bytes, Clock::time_point(time));
      if (!bytes.empty()) reader.feed(bytes, time);
      if (answer.is_done()) return reader.finish(std::nullopt, time);
    }
  }

  /// -1 if there is no such series.
  double metric(Nanos time, std::string_view name) {
    std::string response;
    handler_.answer({.method = "GET", .target = "/metrics"}, "", Clock::time_point(time))
        .append_due(response, {});
    for (const auto& sample :
         parse_exposition(response.substr(response.find("\r\n\r\n"))).samples) {
      if (sample.name == name) return sample.value;
    }
    return -1;
  }

 private:
  StubOptions options_;
  StubHandler handler_{options_};
};

std::string repeated_word(std::string_view word, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text.append(word) += ' ';
  return text;
}

}  // namespace

TEST_CASE("the stub caches whole pages of the text that it gets") {
  StubRig stub({.cache = {.tiers = {{"gpu", 6}}}, .page_size = 2});
  const auto hit = [&](std::string_view words) { return stub.reply(0ns, words, 1).usage.cached; };
  CHECK(count_words(" a  b\nc ") == 3);
  CHECK(hit("a b c d e") == 0);
  CHECK(hit("a b c d e") == 4);
  CHECK(hit("a b c d") == 4);
  CHECK(hit("a b c dd") == 2);
  CHECK(hit("c d") == 0);  // The same page under another parent, which evicts "a b c d".
  CHECK(hit("x y") == 0);  // It takes that page's number, and not its hits.
  CHECK(hit("a b c d") == 2);
}

TEST_CASE("requests share the prefill rate, and queue for a place") {
  StubRig prefill({.ttft = 20ms, .prefill_rate = 1000, .page_size = 10});
  CHECK(prefill.reply(0ms, repeated_word("a", 500), 1).chunks.at(0) == 520ms);
  CHECK(prefill.reply(100ms, repeated_word("b", 100), 1).chunks.at(0) == 620ms);
  CHECK(prefill.reply(1s, repeated_word("a", 500), 1).chunks.at(0) == 1020ms);

  StubRig places({.ttft = 20ms, .itl = 10ms, .max_running = 2});
  places.ask(0ns, "a", 101);  // Its client leaves, and it keeps its place.
  CHECK(places.reply(0ns, "a", 11).chunks.at(0) == 20ms);
  CHECK(places.reply(0ns, "a", 1).chunks.at(0) == 140ms);
  CHECK(places.metric(55ms, "vllm:num_requests_running") == 2);
  CHECK(places.metric(55ms, "vllm:num_requests_waiting") == 1);
  CHECK(places.metric(55ms, "vllm:generation_tokens_total") == 8);
  CHECK(places.metric(2s, "vllm:num_requests_running") == 0);
  CHECK(places.metric(2s, "vllm:generation_tokens_total") == 113);
}

TEST_CASE("an empty reply counts no output") {
  StubRig stub({.faults = {.stop_after = 0}});
  CHECK(stub.reply(0ns, "a", 5).chunks.empty());
  CHECK(stub.metric(1s, "vllm:prompt_tokens_total") == 1);
  CHECK(stub.metric(1s, "vllm:generation_tokens_total") == 0);
}

TEST_CASE("fixed times count from each arrival, and go on at their pace after a stall") {
  StubRig stub({.ttft = 20ms, .itl = 10ms, .faults = {.stall_at = 35ms, .stall_for = 1s}});
  CHECK(stub.reply(5ms, "a", 4).chunks == std::vector<Nanos>{25ms, 35ms, 1040ms, 1050ms});
  CHECK(stub.reply(3ms, "a", 2).chunks == std::vector<Nanos>{23ms, 33ms});
}

TEST_CASE("the client reads what the stub writes, in each API") {
  for (const std::string_view name : enum_names<Endpoint>) {
    for (const bool stream : {true, false}) {
      CAPTURE(name);
      CAPTURE(stream);
      const Reply reply =
          StubRig({}).reply(0ns, "a b c", 5, {.endpoint = parse_endpoint(name), .stream = stream});
      CHECK(!reply.failure);
      CHECK(reply.usage.prompt == 3);
      CHECK(reply.usage.completion == 5);
      CHECK(count_words(reply.answer) == 5);
      CHECK(reply.chunks.size() == (stream ? 5 : 0));
    }
  }
}

TEST_CASE("a modelled request whose client leaves gives up its place and its pages") {
  for (const auto engine : {serving::EngineKind::vllm, serving::EngineKind::sglang}) {
    // Each step takes 10 ms, so a prompt of 640 tokens is prefilled after 100 ms.
    StubOptions options;
    options.follow({.deployment = {.engine = engine,
                                   .kv_tokens = 1600,
                                   .page_size = 16,
                                   .batch_tokens = 64,
                                   .max_running = 1},
                    .step_time = serving::StepTime{.floor_ms = 10}});
    for (const Nanos leaves : {45ms, 205ms}) {  // In the prefill, and while decoding.
      StubRig stub(options);
      std::optional running = stub.ask(0ns, repeated_word("a", 640), 500);
      std::optional queued = stub.ask(0ns, repeated_word("b", 640), 500);
      Answer last = stub.ask(0ns, "c", 1);
      CHECK(stub.metric(leaves, "vllm:num_requests_waiting") == 2);
      queued.reset();
      CHECK(stub.metric(leaves, "vllm:num_requests_waiting") == 1);
      CHECK(stub.metric(leaves, "vllm:kv_cache_usage_perc") > 0.1);
      running.reset();
      CHECK(stub.metric(leaves, "vllm:kv_cache_usage_perc") == 0);
      // The step that was under way ends first.
      CHECK(StubRig::read_to_end(last, leaves).chunks.at(0) == leaves + 15ms);
      CHECK(stub.metric(1h, "vllm:prompt_tokens_total") == 641);
    }
  }
}

}  // namespace replay::test
