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

TEST_CASE("a secret is hidden in any case and any mix of escapes, and nothing else changes") {
  Secrets secrets;
  secrets.add("Sk+a/B'c=");
  for (const std::string echo :
       {"sk+a/b'c=", "SK+A/B'C=", "Sk&#43;a&#x2F;B&#039;c&#X3d;", "Sk&plus;a&sol;B&apos;c&equals;",
        "sk%2ba/b%27c%3d", "Sk%252Ba%252FB%2527c%253D",
        "Sk&amp;#43;a/B'c=", "&#83;k+a/B'c=", R"(Sk\u0026#43;a\\\/B\'c=)"}) {
    CHECK(secrets.redact("&lt;" + echo + "%20 &#x110000; \\ud800 &; %4") ==
          "&lt;***%20 &#x110000; \\ud800 &; %4");
  }
  secrets.add("p%41ss+\u00E9");
  CHECK(secrets.redact(R"(p%41ss&#43;&#233; p%2541ss%2B%C3%A9 p%41ss+\u00e9)") == "*** *** ***");
  secrets.add("EMPTY");
  CHECK(secrets.redact("EMPTY is empty") == "*** is empty");
}

TEST_CASE("no part of a secret is left where two overlap") {
  Secrets secrets;
  for (const char* secret : {"abcd", "cdef", "bc"}) secrets.add(secret);
  CHECK(secrets.redact("1abcdef2") == "1***2");
  CHECK(secrets.redact("bc abcd", 4) == "bc ***");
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
