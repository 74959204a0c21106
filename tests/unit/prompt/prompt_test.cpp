#include "prompt/prompt.hpp"

#include <algorithm>

#include "base/json_reader.hpp"
#include "base/random.hpp"
#include "base/secrets.hpp"
#include "protocol/body.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

std::string text_of(const PromptSpec& spec) {
  std::string text;
  append_prompt(text, spec);
  return text;
}

size_t shared_words(const std::string& a, const std::string& b) {
  const auto first = split(a, ' ');
  const auto second = split(b, ' ');
  return static_cast<size_t>(std::ranges::mismatch(first, second).in1 - first.begin());
}

}  // namespace

TEST_CASE("prompts have their length, and share exactly what their ids share") {
  Random random(7);
  size_t by_chance = 0;
  for (int round = 0; round < 1000; ++round) {
    const uint32_t block_size = std::array{1U, 16U, 64U, 512U}.at(random.below(4));
    std::array<std::vector<uint64_t>, 2> ids;
    std::array<uint32_t, 2> lengths{};
    std::array<std::string, 2> texts;
    for (size_t i = 0; i < 2; ++i) {
      ids.at(i).resize(random.below(5));
      for (uint64_t& id : ids.at(i)) id = random.below(4) / 3;
      // From a partial last block to a long tail past the ids.
      const auto whole =
          static_cast<uint32_t>(std::max<size_t>(ids.at(i).size(), 1) - 1) * block_size;
      lengths.at(i) = whole + 1 + random.below(3 * block_size);
      texts.at(i) =
          text_of({static_cast<uint64_t>(round), lengths.at(i), block_size, ids.at(i), i});
      const auto words = split(texts.at(i), ' ');
      REQUIRE(words.size() == lengths.at(i));
      REQUIRE(std::ranges::count(words, "") == 0);
    }
    const auto common =
        static_cast<size_t>(std::ranges::mismatch(ids[0], ids[1]).in1 - ids[0].begin());
    const auto expected = std::min<size_t>({common * block_size, lengths[0], lengths[1]});
    const size_t shared = shared_words(texts[0], texts[1]);
    REQUIRE(shared >= expected);
    by_chance += shared - expected;
  }
  CHECK(by_chance <= 2);  // Two texts begin with the same word once in 2,700 times.
}

TEST_CASE("the seed alone decides a block's words") {
  const std::vector<uint64_t> ids{5};
  CHECK(text_of({1, 8, 8, ids, 0}) == text_of({1, 8, 8, ids, 9}));
  CHECK(shared_words(text_of({1, 8, 8, ids, 0}), text_of({2, 8, 8, ids, 0})) == 0);
}

TEST_CASE("a token is as many bytes as in real text") {
  const double bytes =
      static_cast<double>(text_of({.seed = 1, .tokens = 100'000}).size()) / 100'000;
  CHECK(bytes >= 4.0);
  CHECK(bytes <= 4.7);
}

TEST_CASE("bodies have the fields that servers expect") {
  CHECK(BodyMaker({.model = "m"}).make("a b", 19) ==
        R"({"messages":[{"role":"user","content":"a b"}],"model":"m","stream":true,)"
        R"("stream_options":{"include_usage":true},"max_completion_tokens":19,"ignore_eos":true})");
  CHECK(BodyMaker(
            {.endpoint = Endpoint::completions, .model = "m", .stream = false, .ignore_eos = false})
            .make("a b", 19) == R"({"prompt":"a b","model":"m","stream":false,"max_tokens":19})");
  const std::string unlimited = BodyMaker({.model = "m"}).make({.tokens = 1}, std::nullopt);
  CHECK_FALSE(contains(unlimited, "ignore_eos"));
  CHECK_FALSE(contains(unlimited, "max_"));
}

TEST_CASE("credentials in --extra are secrets at any depth") {
  std::vector<ExtraField> extra;
  merge_extra(extra, R"({"api_keys": ["one"], "routes": [{"token": "two", "name": "three"}]})");
  Secrets secrets;
  add_secrets(extra, secrets);
  CHECK(secrets.redact("one two three") == "*** *** three");
}

TEST_CASE("neither a model's name nor --extra can alter a body") {
  BodyOptions options{.model = "m\",\"stream\":false,\n"};
  merge_extra(options.extra, R"({"ignore_eos": false, "top_p": 1})");
  merge_extra(options.extra, R"({"top_p": 0.5})");
  JsonParser parser;
  const Json body = parser.parse(BodyMaker(options).make("a", 1)).value_or(Json());
  CHECK(body["model"].text() == options.model);
  CHECK(body["stream"].boolean() == true);
  CHECK(body["ignore_eos"].boolean() == false);
  CHECK(body["top_p"].number() == 0.5);
  CHECK(error_of([&] { merge_extra(options.extra, R"({"stream": false})"); }) ==
        Has{"--no-stream"});
}

}  // namespace replay::test
