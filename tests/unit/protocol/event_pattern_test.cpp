#include "protocol/event_pattern.hpp"

#include "support.hpp"

namespace replay::test {

TEST_CASE("a pattern matches its event with any other plain text, and nothing else") {
  EventPattern pattern;
  CHECK(pattern.text_in("a").empty());
  REQUIRE(pattern.learn(R"({"id":"cat","text":"a","n":1})", "a"));

  CHECK(pattern.text_in(R"({"id":"cat","text":"a","n":1})") == "a");
  CHECK(pattern.text_in(R"({"id":"cat","text":" {é}, [b]","n":1})") == " {é}, [b]");

  CHECK(pattern.text_in(R"({"id":"cut","text":"a","n":1})").empty());
  CHECK(pattern.text_in(R"({"id":"cat","text":"a","n":2})").empty());
  CHECK(pattern.text_in(R"({"id":"cat","text":"","n":1})").empty());
  CHECK(pattern.text_in(R"({"id":"cat","text":","n":1})").empty());
  CHECK(pattern.text_in(R"({"id":"cat","text":"a","error":"b","n":1})").empty());
  CHECK(pattern.text_in(R"({"id":"cat","text":"a\","n":1})").empty());
  CHECK(pattern.text_in("{\"id\":\"cat\",\"text\":\"\t\",\"n\":1}").empty());
}

TEST_CASE("a pattern stays as it was where the place of the text is in doubt") {
  EventPattern pattern;
  REQUIRE(pattern.learn(R"({"text":"a"})", "a"));

  CHECK_FALSE(pattern.learn(R"({"text":"text"})", "text"));
  CHECK_FALSE(pattern.learn(R"({"object":"a","text":"\u0061"})", "a"));
  CHECK_FALSE(pattern.learn(R"({"role":""})", ""));
  CHECK_FALSE(pattern.learn(R"({"text":"a","id":")" + std::string(2000, 'x') + "\"}", "a"));

  CHECK(pattern.text_in(R"({"text":"b"})") == "b");
}

}  // namespace replay::test
