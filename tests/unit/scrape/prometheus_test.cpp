#include "scrape/prometheus.hpp"

#include <cmath>

#include "support.hpp"

namespace replay::test {

TEST_CASE("the exposition format is read in all its forms") {
  const Exposition scrape = parse_exposition(
      "# HELP eng:tok_total Tokens.\n"
      "# TYPE eng:tok_total counter\r\n"
      "eng:tok_total{m=\"a\\\"b\\\\c\\nd},#\",e=\"0\",} 1.2345678e+07 1790000000000\n"
      "\n"
      "eng:lat_bucket{le=\"+Inf\"} 3.0 # {trace_id=\"t1\"} 0.25 1790000000.5\n"
      "{\"eng.dotted\",\"k.x\"=\"v\"} NaN\n"
      "  bare{}\t +Inf -5\n"
      "low -infinity\n"
      "# TYPE odd stateset\n"
      "# EOF");
  REQUIRE(scrape.samples.size() == 5);
  CHECK(scrape.samples[0].labels == Labels{{"e", "0"}, {"m", "a\"b\\c\nd},#"}});
  CHECK(scrape.samples[0].value == 12'345'678);
  CHECK(scrape.samples[1].value == 3);
  CHECK(scrape.samples[2].name == "eng.dotted");
  CHECK(std::isnan(scrape.samples[2].value));
  CHECK(scrape.samples[3].value == HUGE_VAL);
  CHECK(scrape.samples[4].value == -HUGE_VAL);
  CHECK(scrape.families.at("eng:tok_total") == Family{"counter", "Tokens."});
}

TEST_CASE("what is not a whole exposition is refused, not read as an empty one") {
  for (const char* text : {"", "[]\n", "{\"a\": 1}\n", "<html>\n", "a 12", "a{b=\"c} 1\n",
                           "a{b=c} 1\n", "a one\n", "a 1 x\n"}) {
    CAPTURE(text);
    CHECK_FALSE(error_of([&] { parse_exposition(text); }).empty());
  }
  CHECK(error_of([] { parse_exposition("a 1\nb\n"); }) == Has{"line 2"});
}

}  // namespace replay::test
