#include "trace/formats/timestamps.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

/// Takes fixed-width fields off the front of a date, and remembers whether all were there.
struct DateScanner {
  std::string_view rest;
  bool failed = false;

  bool skip(std::string_view any_of) {
    const bool found = !rest.empty() && contains(any_of, rest.substr(0, 1));
    if (found) rest.remove_prefix(1);
    return found;
  }
  void expect(std::string_view any_of) { failed |= !skip(any_of); }
  [[nodiscard]] size_t digits_ahead() const {
    return std::min(rest.find_first_not_of("0123456789"), rest.size());
  }
  int number(size_t digits, int max) {
    failed |= digits_ahead() < digits;
    if (failed) return 0;
    int value = 0;
    std::from_chars(rest.data(), rest.data() + digits, value);
    rest.remove_prefix(digits);
    failed |= value > max;
    return value;
  }
  double decimals() {
    const size_t digits = digits_ahead();
    failed |= digits == 0;
    const auto value = to_number(fmt::format("0.{}", rest.substr(0, digits)));
    rest.remove_prefix(digits);
    return value.value_or(0);
  }
};

std::optional<Timestamp> parse_date(std::string_view text) {
  using namespace std::chrono;
  DateScanner scan{text};
  const year y(scan.number(4, 9999));
  scan.expect("-/");
  const month m(static_cast<unsigned>(scan.number(2, 12)));
  scan.expect("-/");
  const year_month_day date = y / m / day(static_cast<unsigned>(scan.number(2, 31)));
  scan.expect("Tt ");
  seconds time = hours(scan.number(2, 23));
  scan.expect(":");
  time += minutes(scan.number(2, 59));
  if (scan.skip(":")) time += seconds(scan.number(2, 60));
  const double fraction = scan.skip(".,") ? scan.decimals() : 0;

  scan.skip(" ");
  const bool zoned = !scan.rest.empty();
  if (zoned && !scan.skip("Zz") && scan.rest != "UTC") {
    const int sign = scan.rest.starts_with('-') ? -1 : 1;
    scan.expect("+-");
    time -= sign * hours(scan.number(2, 23));
    if (scan.skip(":") || !scan.rest.empty()) time -= sign * minutes(scan.number(2, 59));
  }
  if (scan.failed || !date.ok() || (!scan.rest.empty() && scan.rest != "UTC")) return std::nullopt;
  return Timestamp{.form = zoned ? Timestamp::Form::zoned_date : Timestamp::Form::local_date,
                   .whole = (sys_days(date).time_since_epoch() + time).count(),
                   .fraction = fraction};
}

}  // namespace

std::optional<Timestamp> timestamp_of(double number) {
  if (std::abs(number) >= 0x1p63) return std::nullopt;
  const double whole = std::floor(number);
  return Timestamp{.whole = static_cast<int64_t>(whole), .fraction = number - whole};
}

std::optional<Timestamp> parse_timestamp(std::string_view text) {
  text = trim(text);
  int64_t whole = 0;
  const char* end = text.data() + text.size();
  const auto integer = std::from_chars(text.data(), end, whole);
  if (integer.ec == std::errc() && integer.ptr == end) return Timestamp{.whole = whole};
  if (const auto number = to_number(text)) return timestamp_of(*number);
  return parse_date(text);
}

std::optional<Nanos> time_between(const Timestamp& from, const Timestamp& to, Nanos number_unit) {
  const Nanos unit = to.form == Timestamp::Form::number ? number_unit : 1s;
  const double units = static_cast<double>(to.whole) - static_cast<double>(from.whole);
  if (std::abs(units) * to_seconds(unit) > to_seconds(longest_time)) return std::nullopt;
  return (to.whole - from.whole) * unit + scaled(unit, to.fraction) - scaled(unit, from.fraction);
}

std::optional<std::string> doubt_about_unit(const Timestamp& first, size_t rows, Nanos span) {
  if (first.form != Timestamp::Form::number) return std::nullopt;
  const auto is_unix_time_in = [&](Nanos unit) {  // From 2001 to 2096.
    const double seconds = static_cast<double>(first.whole) * to_seconds(unit);
    return seconds >= 1e9 && seconds < 4e9;
  };
  const auto advice = [&](std::string_view evidence, std::string_view name, std::string_view unit) {
    return fmt::format(
        "timestamps are read as milliseconds, which puts {} within {}{}; if they are {}, pass "
        "--time-unit {} (--time-unit ms silences this)",
        count_of(rows, "row"), format_duration(span), evidence, name, unit);
  };
  constexpr std::string_view unix_time = ", but they look like Unix time in another unit";
  if (is_unix_time_in(1s)) return advice(unix_time, "seconds", "s");
  if (is_unix_time_in(1us)) return advice(unix_time, "microseconds", "us");
  if (is_unix_time_in(1ns)) return advice(unix_time, "nanoseconds", "ns");
  const bool implausible_rate = rows >= 100 && span > 0s && span < static_cast<int64_t>(rows) * 1ms;
  if (implausible_rate && !is_unix_time_in(1ms)) return advice("", "seconds", "s");
  return std::nullopt;
}

}  // namespace replay
