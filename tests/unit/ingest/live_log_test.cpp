#include "ingest/logs/live_log.hpp"

#include <fmt/format.h>

#include "prompt/prompt.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

/// Four conversations at a time, of five turns each, under one system prompt.
struct LiveChats {
  explicit LiveChats(size_t index_bytes) : log(false, index_bytes) {}

  static std::string said(std::string_view role, uint64_t seed) {
    std::string text;
    append_prompt(text, {.seed = seed, .tokens = 100});
    return fmt::format(R"({{"role":"{}","content":"{}"}})", role, text);
  }

  void begin(uint64_t number) {
    const uint64_t conversation = (number / 20 * 4) + (number % 4);
    std::string messages = said("system", 0);
    for (uint64_t k = 0; k <= 2 * turn_of(number); ++k)
      messages += ',' + said(k % 2 == 0 ? "user" : "assistant", (100 * conversation) + k + 1);
    const auto body = parser.parse(fmt::format(R"({{"messages":[{}]}})", messages));
    REQUIRE(log.begin(number, body.value_or(Json()), 0, number * 1s));
  }

  LiveLog::Finding finish(uint64_t number) {
    const auto tokens = static_cast<uint32_t>(213 + (210 * turn_of(number)));
    return log.finish(number, {.end = (number * 1s) + 1ms, .usage = {tokens}, .output_length = 100},
                      trace);
  }

  static uint64_t turn_of(uint64_t number) { return number % 20 / 4; }

  LiveLog log;
  JsonParser parser;
  std::string trace;
};

}  // namespace

TEST_CASE("a live log that forgets old prompts stays small, and writes the same trace") {
  constexpr size_t limit = 100'000;
  LiveChats forgetful(limit);
  LiveChats roomy(1000 * limit);
  for (uint64_t number = 0; number < 600; ++number) {
    for (LiveChats* chats : {&forgetful, &roomy}) {
      // Some request is in flight whenever an index begins or ends.
      if (number == 0) chats->begin(0);
      chats->begin(number + 1);
      const LiveLog::Finding finding = chats->finish(number);
      REQUIRE(finding.turn == LiveChats::turn_of(number));
      REQUIRE(!finding.miss);
    }
    REQUIRE(forgetful.log.memory() < 1.6 * limit);
  }
  CHECK(roomy.log.memory() > 5 * limit);
  CHECK(forgetful.trace == roomy.trace);
}

TEST_CASE("hits go to requests as they begin, though they end in another order") {
  LiveChats chats(1'000'000);
  chats.begin(0);
  chats.begin(1);
  const LiveLog::Finding second = chats.finish(1);
  CHECK(second.ideal_hit == 96);
  CHECK(second.source == 0U);
  CHECK(chats.finish(0).ideal_hit == 0);
}

TEST_CASE("a request that outlasts the index of its prompt still gets its row") {
  LiveChats chats(20'000);
  chats.begin(0);
  for (uint64_t number = 20; number < 100; ++number) {
    chats.begin(number);
    chats.finish(number);
  }
  chats.trace.clear();
  CHECK(chats.finish(0).tokens == 213);
  CHECK(chats.trace.starts_with(
      R"({"timestamp":0,"input_length":213,"output_length":100,"session_id")"));
}

}  // namespace replay::test
