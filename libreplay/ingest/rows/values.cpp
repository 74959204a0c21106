#include "ingest/rows/values.hpp"

#include <charconv>
#include <cmath>
#include <cstring>
#include <ctime>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

/// Ids from 0 to 2^63 - 1 stand for themselves. All others are hashed into the upper half, so -1 is
/// not 2^64 - 1. An id is the same as a number and as the string of its digits.
uint64_t id_of_text(std::string_view text) {
  int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  if (number >= 0 && std::to_string(number) == text) return static_cast<uint64_t>(number);
  return hash_text(text) | (uint64_t{1} << 63U);
}

struct NamedUnit {
  Nanos length;
  std::string_view name, symbol;
};

constexpr NamedUnit in_days{24h, "days", "d"};
constexpr NamedUnit in_seconds{1s, "seconds", "s"};
constexpr NamedUnit in_milliseconds{1ms, "milliseconds", "ms"};
constexpr NamedUnit in_microseconds{1us, "microseconds", "us"};
constexpr NamedUnit in_nanoseconds{1ns, "nanoseconds", "ns"};

std::optional<Timestamp> parse_date(const std::string& text) {
  using namespace std::chrono;
  constexpr const char* digits = "0123456789";
  std::tm parts{};
  const char* rest = text.c_str();
  const auto take = [&](const char* format) {
    const char* end = strptime(rest, format, &parts);
    if (end != nullptr) rest = end;
    return end != nullptr;
  };
  // %Y alone would take the 11 of 11/12/23 for a year, and a space in a format matches nothing too.
  const bool has_day = std::strspn(rest, digits) == 4 && (take("%Y-%m-%d") || take("%Y/%m/%d"));
  const bool has_time = take("T%R") || take("t%R") || (*rest == ' ' && take(" %R"));
  if (!has_day || !has_time) return std::nullopt;
  std::string_view decimals;
  if (take(":%S") && (take(".") || take(","))) {
    decimals = {rest, std::strspn(rest, digits)};
    rest += decimals.size();
  }
  const bool zoned = take(" %z") || take(" z") || take(" UTC");

  const auto date = year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  const seconds offset(parts.tm_gmtoff);
  if (rest != text.c_str() + text.size() || !date.ok() || parts.tm_sec > 60 || abs(offset) >= 24h)
    return std::nullopt;
  const seconds time = hours(parts.tm_hour) + minutes(parts.tm_min) + seconds(parts.tm_sec);
  return Timestamp{.form = zoned ? Timestamp::Form::zoned_date : Timestamp::Form::local_date,
                   .whole = (sys_days(date).time_since_epoch() + time - offset).count(),
                   .fraction = to_number(fmt::format("0.{}", decimals)).value_or(0)};
}

}  // namespace

std::optional<uint64_t> exact_id(Json value) {
  if (const auto number = value.integer()) {
    return *number >= 0 ? static_cast<uint64_t>(*number) : id_of_text(std::to_string(*number));
  }
  if (const auto text = value.string()) return id_of_text(*text);
  if (const auto number = value.unsigned_integer()) return id_of_text(std::to_string(*number));
  // From 2^53 on, a float has lost the digits that told ids apart.
  if (const auto number = whole_number(value); number && std::abs(*number) < 0x1p53) {
    return id_of_text(std::to_string(std::llround(*number)));
  }
  return std::nullopt;
}

std::string canonical_name(std::string_view key) {
  std::string name;
  char previous = ' ';
  for (const char c : trim(key)) {
    if (c >= 'A' && c <= 'Z' && previous >= 'a' && previous <= 'z') name += '_';
    name += c == ' ' || c == '-' ? '_' : c;
    previous = c;
  }
  name = lower_case(name);
  return name == "time_stamp" ? "timestamp" : name;
}

std::optional<double> number_in(Json value) {
  return value.string() ? to_number(trim(value.text())) : value.number();
}

std::optional<double> whole_number(Json value) {
  const auto number = number_in(value);
  if (number && *number == std::floor(*number)) return number;
  return std::nullopt;
}

std::string session_name(Json id) {
  if (!id.number()) return std::string(id.text());
  // pandas writes the id 7 as 7.0 in a column with gaps.
  return id.integer() || !whole_number(id) || id.unsigned_integer()
             ? id.dump()
             : fmt::format("{:.0f}", id.number().value_or(0));
}

std::string shown(Json value) { return printable(value.dump(), 60); }

Checked<uint32_t> token_count(std::optional<double> number, bool may_be_zero) {
  if (!number || *number != std::floor(*number) || *number < (may_be_zero ? 0 : 1)) {
    return {.problem = may_be_zero ? "is not a token count; give a whole number, 0 or more"
                                   : "is not a token count; give a whole number, 1 or more"};
  }
  if (*number > limits::tokens)
    return {.problem = "is over the limit of 16 M tokens; correct or remove the request"};
  return {static_cast<uint32_t>(*number)};
}

Checked<Nanos> turn_delay(std::optional<double> number, Nanos unit) {
  if (!number || *number < 0 || *number * to_seconds(unit) > 366 * 86'400)
    return {.problem = "is not a wait; give milliseconds, from 0 to a year"};
  return {scaled(unit, *number)};
}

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
  return parse_date(std::string(text));
}

std::optional<Timestamp> timestamp_in(Json value) {
  if (const auto whole = value.integer()) return Timestamp{.whole = *whole};
  if (const auto number = value.number()) return timestamp_of(*number);
  return parse_timestamp(value.text());
}

Checked<Nanos> RowClock::time_of(const std::optional<Timestamp>& stamp, Nanos number_unit) {
  if (!stamp)
    return {.problem = "is not a time; give a number, or a date as 2025-10-09 08:53:20.25"};
  if (!first_) first_ = stamp;
  if (stamp->form != first_->form) {
    return {.problem =
                "is not in the first row's form; use numbers, dates with a zone or dates without "
                "one throughout"};
  }
  if (const auto time = time_between(*first_, *stamp, number_unit)) return {*time};
  return {
      .problem =
          "is over 50 years from the first row's; correct it, or name the unit with --time-unit"};
}

std::optional<Nanos> time_between(const Timestamp& from, const Timestamp& to, Nanos number_unit) {
  const Nanos unit = to.form == Timestamp::Form::number ? number_unit : 1s;
  const double units = static_cast<double>(to.whole) - static_cast<double>(from.whole);
  if (std::abs(units) * to_seconds(unit) > to_seconds(longest_time)) return std::nullopt;
  return (to.whole - from.whole) * unit + scaled(unit, to.fraction) - scaled(unit, from.fraction);
}

Nanos unit_of(TimeFormat format) { return format == TimeFormat::milliseconds ? 1ms : 1s; }

std::optional<Nanos> unit_of_unix_time(const Timestamp& stamp) {
  for (const Nanos unit : std::initializer_list<Nanos>{1s, 1ms, 1us, 1ns}) {
    const double seconds = static_cast<double>(stamp.whole) * to_seconds(unit);
    if (seconds >= 1e9 && seconds < 4e9) return unit;
  }
  return std::nullopt;
}

std::optional<std::string> doubt_about_unit(const Timestamp& first, TimeFormat format, size_t rows,
                                            Nanos span) {
  if (first.form != Timestamp::Form::number) return std::nullopt;
  const NamedUnit& read_as = format == TimeFormat::milliseconds ? in_milliseconds : in_seconds;
  const auto advice = [&](std::string_view evidence, const NamedUnit& likely) {
    return fmt::format(
        "timestamps are read as {}, which puts {} within {}{}; if they are {}, pass "
        "--time-unit {} (--time-unit {} silences this)",
        read_as.name, count_of(rows, "row"), format_duration(span), evidence, likely.name,
        likely.symbol, read_as.symbol);
  };
  for (const NamedUnit& unit : {in_seconds, in_milliseconds, in_microseconds, in_nanoseconds}) {
    if (unit_of_unix_time(first) != unit.length) continue;
    if (unit.length == read_as.length) return std::nullopt;
    return advice(", but they look like Unix time in another unit", unit);
  }
  // A spreadsheet counts days from 1900. These are the years 2000 to 2099.
  const bool is_day_number = first.whole >= 36'526 && first.whole < 73'051;
  if (is_day_number && (format == TimeFormat::dates || (span > 0s && span < read_as.length)))
    return advice(", but they look like a spreadsheet's day numbers", in_days);
  if (format == TimeFormat::dates)
    return advice(", but this format usually has dates", in_milliseconds);
  const bool implausible_rate = rows >= 100 && span > 0s && span < static_cast<int64_t>(rows) * 1ms;
  if (!implausible_rate) return std::nullopt;
  if (format == TimeFormat::milliseconds) return advice("", in_seconds);
  return is_day_number ? std::optional(advice("", in_days)) : std::nullopt;
}

}  // namespace replay
