#include "dispatch/event_pattern.hpp"

#include "support.hpp"

namespace replay::test {

TEST_CASE("a pattern matches its event with any other plain text, and nothing else") {
  EventPattern pattern;
  CHECK_FALSE(pattern.matches("a"));
  REQUIRE(pattern.learn(R"({"id":"cat","text":"a","n":1})", "a"));

  CHECK(pattern.matches(R"({"id":"cat","text":"a","n":1})"));
  CHECK(pattern.matches(R"({"id":"cat","text":" {é}, [b]","n":1})"));

  CHECK_FALSE(pattern.matches(R"({"id":"cut","text":"a","n":1})"));
  CHECK_FALSE(pattern.matches(R"({"id":"cat","text":"a","n":2})"));
  CHECK_FALSE(pattern.matches(R"({"id":"cat","text":"","n":1})"));
  CHECK_FALSE(pattern.matches(R"({"id":"cat","text":","n":1})"));
  CHECK_FALSE(pattern.matches(R"({"id":"cat","text":"a","error":"b","n":1})"));
  CHECK_FALSE(pattern.matches(R"({"id":"cat","text":"a\","n":1})"));
  CHECK_FALSE(pattern.matches("{\"id\":\"cat\",\"text\":\"\t\",\"n\":1}"));
}

TEST_CASE("a pattern stays as it was where the place of the text is in doubt") {
  EventPattern pattern;
  REQUIRE(pattern.learn(R"({"text":"a"})", "a"));

  CHECK_FALSE(pattern.learn(R"({"text":"text"})", "text"));
  CHECK_FALSE(pattern.learn(R"({"object":"a","text":"\u0061"})", "a"));
  CHECK_FALSE(pattern.learn(R"({"role":""})", ""));
  CHECK_FALSE(pattern.learn(R"({"text":"a","id":")" + std::string(2000, 'x') + "\"}", "a"));

  CHECK(pattern.matches(R"({"text":"b"})"));
}

}  // namespace replay::test
