#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/units.hpp"

namespace replay {

/// A row's time as the file has it.
struct Timestamp {
  enum class Form : uint8_t { number, zoned_date, local_date };

  Form form = Form::number;
  // Apart, because a double would round a Unix time in nanoseconds.
  int64_t whole = 0;  // A number's are in the file's unit, a date's in Unix seconds.
  double fraction = 0;
};

std::optional<Timestamp> timestamp_of(double number);

/// A number, or an ISO 8601 date and time such as "2025-10-09T08:53:20.25Z".
std::optional<Timestamp> parse_timestamp(std::string_view text);

/// The time between two stamps of one form, or nothing if it is over `longest_time` either way.
std::optional<Nanos> time_between(const Timestamp& from, const Timestamp& to, Nanos number_unit);

/// What a format's timestamps are, unless the user says otherwise.
enum class TimeFormat : uint8_t { milliseconds, seconds, dates };

/// The unit in which numbers are read: seconds, where there should have been dates.
Nanos unit_of(TimeFormat format);

/// The unit in which a number is a Unix time from 2001 to 2096, if there is one.
std::optional<Nanos> unit_of_unix_time(const Timestamp& stamp);

/// Why numbers that start at `first` may not be in their format's unit, if there is a reason.
std::optional<std::string> doubt_about_unit(const Timestamp& first, TimeFormat format, size_t rows,
                                            Nanos span);

}  // namespace replay
