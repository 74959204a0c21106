#include "base/units.hpp"

#include "support.hpp"

namespace replay::test {

TEST_CASE("a plain number has no exponent and no stray digits") {
  CHECK(format_plain(5.2 * 3, 12) == "15.6");
  CHECK(format_plain(10'000) == "10000");
  CHECK(format_plain(1.23456e-5) == "0.00001235");
  CHECK(format_plain(99.999, 6) == "99.999");
  CHECK(format_factor(0) == "0x");
}

TEST_CASE("durations take a unit, or count in seconds") {
  CHECK(parse_duration("30") == 30s);
  CHECK(parse_duration("0.25s") == 250ms);
  CHECK(parse_duration("5m") == 300s);
  CHECK(parse_duration("1h") == 3600s);
  CHECK(parse_duration("2.5", 1ms) == 2500us);
  for (const char* bad : {"", "s", "-1", "1d", "nan", "inf", "1h30m", "1,5"}) {
    CAPTURE(bad);
    CHECK(error_of([&] { parse_duration(bad); }) == Has{"is not a duration"});
  }
  CHECK(error_of([] { parse_duration("1e30"); }) == Has{"50 years"});
}

TEST_CASE("counts are whole, in powers of 1,000, and within bounds") {
  CHECK(parse_count("200k", 0, 1'000'000) == 200'000);
  CHECK(parse_count("1.5M", 0, 10'000'000) == 1'500'000);
  CHECK(parse_count("18446744073709551615", 0, UINT64_MAX) == UINT64_MAX);
  for (const char* bad : {"0", "101", "1.5", "-3", "1x", "", "k"}) {
    CAPTURE(bad);
    CHECK(error_of([&] { parse_count(bad, 1, 100); }) == Has{"from 1 to 100"});
  }
}

TEST_CASE("a share is a fraction or a percentage") {
  CHECK(parse_fraction("0.05") == 0.05);
  CHECK(parse_fraction("5%") == 0.05);
  CHECK(error_of([] { parse_fraction("95"); }) == Has{"0.05 or 5%"});
}

TEST_CASE("formatting never rounds a share to none or all") {
  CHECK(format_percent(3600.0 / 3900) == "92.3%");
  CHECK(format_percent(0.00001) == "<0.1%");
  CHECK(format_percent(0.99999) == ">99.9%");
  CHECK(format_number(12679.4) == "12,679");
  CHECK(format_number(0.04123) == "0.0412");
  CHECK(format_clock(3599600ms) == "1:00:00");
}

}  // namespace replay::test
