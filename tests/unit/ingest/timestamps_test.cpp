#include "ingest/rows/values.hpp"
#include "support.hpp"

namespace replay::test {

TEST_CASE("a date is the same instant however it is spelled") {
  const auto check = [](const char* text, Timestamp::Form form, double fraction = 0) {
    CAPTURE(std::string(text));
    const Timestamp stamp = parse_timestamp(text).value_or(Timestamp());
    CHECK(stamp.form == form);
    CHECK(stamp.whole == 1'709'193'900);
    CHECK(stamp.fraction == fraction);
  };
  for (const char* text : {"2024-02-29T08:05:00", "2024-02-29t08:05", "2024/02/29 08:05",
                           "2024/2/29 8:05", "2024-02-29 08:04:60"})
    check(text, Timestamp::Form::local_date);
  for (const char* text :
       {"2024-02-29T08:05Z", "2024-02-29t08:05:00z", "2024-02-29 08:05:00 UTC",
        "2024-02-29T10:05:00+02", "2024-02-29 06:35:00 -0130", "2024-03-01T00:05+16:00"})
    check(text, Timestamp::Form::zoned_date);
  check("2024-02-29 08:05:00.123456789", Timestamp::Form::local_date, 0.123456789);
  check("2024-02-29T09:05:00,25+01:00", Timestamp::Form::zoned_date, 0.25);
}

TEST_CASE("an impossible or ambiguous date is refused") {
  for (const std::string text :
       {"2023-02-29 08:05", "2024-04-31 08:05", "2024-13-01 08:05", "2024-01-45:30",
        "2024-01-00 08:05", "2024-01-01 24:00", "2024-01-01 08:60", "2024-01-01 08:05:61",
        "2024-01-01 08:05:75", "2024-01-01 08:05.5", "2024-01-01 08:05:00.5e3",
        "2024-01-01 08:05+24:00", "2024-01-01 08:05+01:60", "2024-01-01 08:05 PM",
        "2024-01-01 08:05 EST", "2024-01-01", "11/12/23 08:05", "11/12/2023 08:05"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_timestamp(text).has_value());
  }
  CHECK_FALSE(parse_timestamp(std::string("2024-01-01 08:05") + '\0' + "+01").has_value());
}

}  // namespace replay::test
