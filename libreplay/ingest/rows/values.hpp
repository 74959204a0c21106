#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_reader.hpp"
#include "base/units.hpp"

// The values of a row, as traces and logs alike write them: names, ids, counts and times.

namespace replay {

/// A value that was read, or what is wrong with it.
template <typename T>
struct Checked {
  T value{};
  std::string_view problem;  // With its remedy. It never quotes the value, which may be private.
};

/// "Input Length", "inputLength" and "input-length" are all input_length.
std::string canonical_name(std::string_view key);
/// The start of a value, for a message.
std::string shown(Json value);
/// A hash id, if the value can be one.
std::optional<uint64_t> exact_id(Json value);
/// A session's id, which may be a number. Empty for anything else.
std::string session_name(Json id);
/// 2.5 or "2.5".
std::optional<double> number_in(Json value);
/// 1024, 1024.0 or "1024".
std::optional<double> whole_number(Json value);
Checked<uint32_t> token_count(std::optional<double> number, bool may_be_zero = true);

/// The `delay` of a trace's turn.
Checked<Nanos> turn_delay(std::optional<double> number, Nanos unit);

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
std::optional<Timestamp> timestamp_in(Json value);

/// The time between two stamps of one form, or nothing if it is over `longest_time` either way.
std::optional<Nanos> time_between(const Timestamp& from, const Timestamp& to, Nanos number_unit);

/// Turns the timestamps of a file's rows into times since the first of them.
class RowClock {
 public:
  /// `stamp` is empty for a value that is no timestamp.
  Checked<Nanos> time_of(const std::optional<Timestamp>& stamp, Nanos number_unit);
  [[nodiscard]] const std::optional<Timestamp>& first() const { return first_; }

 private:
  std::optional<Timestamp> first_;
};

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
