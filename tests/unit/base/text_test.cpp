#include "base/text.hpp"

#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "base/random.hpp"
#include "base/secrets.hpp"
#include "support.hpp"

namespace replay::test {

TEST_CASE("printable text is one line of UTF-8 with no control codes") {
  CHECK(printable("a\r\nb\x1B[31mc\x07") == "a b[31mc");
  CHECK(printable("caf\xC3\xA9 \xFF") == "caf\xC3\xA9 \xEF\xBF\xBD");
  CHECK(printable("a\xC2\x9B"
                  "b") == "ab");
  CHECK(printable("\xC3\xA9\xC3\xA9\xC3\xA9\xC3\xA9", 6) == "\xC3\xA9...");
}

TEST_CASE("a broken character is replaced, and its neighbours are kept") {
  // Cut short, overlong, a surrogate, past U+10FFFF, and a stray continuation byte.
  for (const std::string broken :
       {"\xE2\x82", "\xF0", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\x80"}) {
    CHECK(valid_utf8("\U0001F600" + broken) == "\U0001F600\uFFFD");
    CHECK(valid_utf8(broken + "z") == "\uFFFDz");
  }
}

TEST_CASE("any bytes become a JSON string that reads back") {
  Random random(1);
  JsonParser parser;
  for (int round = 0; round < 2000; ++round) {
    std::string text(random.below(12), ' ');
    for (char& c : text) c = static_cast<char>(random.below(256));
    REQUIRE(parser.parse(json_string(text)).value_or(Json()).string() == valid_utf8(text));
  }
}

TEST_CASE("a secret is hidden in the forms in which servers echo it") {
  Secrets secrets;
  secrets.add(R"(k/e"y&1)");
  CHECK(secrets.redact(R"(k/e"y&1 k/e\"y&1 k\/e\"y&1 k%2Fe%22y%261 k/e&quot;y&amp;1)") ==
        "*** *** *** *** ***");
  CHECK(secrets.redact(R"(k\u002Fe\"y\u00261 \u000a)") == R"(*** \u000a)");
}

TEST_CASE("JSON nests to the limit and no deeper") {
  const auto nested = [](size_t depth) {
    return std::string(depth, '[') + "1" + std::string(depth, ']');
  };
  JsonParser parser;
  CHECK(parser.parse(nested(256)).has_value());
  CHECK_FALSE(parser.parse(nested(257)).has_value());
  CHECK(parser.problem() == Has{"256"});
}

}  // namespace replay::test
