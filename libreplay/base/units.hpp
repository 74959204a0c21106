#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace replay {

using Clock = std::chrono::steady_clock;
using Nanos = std::chrono::nanoseconds;
using namespace std::chrono_literals;

/// No trace or option may span more, which keeps every sum of times far from overflow.
inline constexpr Nanos longest_time = std::chrono::years(50);

constexpr double to_ms(Nanos time) { return static_cast<double>(time.count()) / 1e6; }
constexpr double to_seconds(Nanos time) { return static_cast<double>(time.count()) / 1e9; }
/// Halves are rounded away from 0, as by std::llround, which is a call for each token of a record.
inline Nanos scaled(Nanos time, double factor) {
  const double exact = static_cast<double>(time.count()) * factor;
  if (std::isnan(exact) || std::abs(exact) >= 0x1p62) return Nanos(std::llround(exact));
  const auto whole = static_cast<int64_t>(exact);
  return Nanos(whole + static_cast<int64_t>(2 * (exact - static_cast<double>(whole))));
}
inline Nanos from_ms(double ms) { return scaled(1ms, ms); }

/// The wall clock, as time since the Unix epoch.
Nanos unix_now();

/// `part / whole`, or nothing when there is no whole to take a share of.
std::optional<double> ratio(double part, double whole);

/// The whole of `text` as a finite decimal number.
std::optional<double> to_number(std::string_view text);

// Parsers for option values. Each throws an Error that shows the accepted forms.

/// Any text but the empty one.
std::string parse_text(std::string_view text);
/// Whether `text` is the first of two words.
bool parse_either(std::string_view text, std::string_view yes, std::string_view no);
/// "30", "250ms", "30s", "5m", "1h". A bare number counts in `bare_unit`.
Nanos parse_duration(std::string_view text, Nanos bare_unit = 1s);
/// The same, of 1 ms or more.
Nanos parse_positive_duration(std::string_view text);
/// "s", "ms", "us", "ns", or "d" for the day numbers of a spreadsheet.
Nanos parse_time_unit(std::string_view text);
/// "512", "200k", "3M", in powers of 1,000.
uint64_t parse_count(std::string_view text, uint64_t min, uint64_t max);
/// From 0, which takes a free one.
uint16_t parse_port(std::string_view text);
/// Any count that fits 64 bits.
uint64_t parse_seed(std::string_view text);
/// "147456", "144KiB", "80GB".
uint64_t parse_bytes(std::string_view text);
/// "0.1" or "10%".
double parse_fraction(std::string_view text);
double parse_positive(std::string_view text);

/// "12,031".
std::string format_count(uint64_t count);
/// "512", "200k", "3.07M".
std::string format_tokens(uint64_t count);
/// "1 row", "12,031 rows".
std::string count_of(uint64_t count, std::string_view noun);
/// Three significant digits, but never an exponent: "0.0412", "3.52", "12,679".
std::string format_number(double value);
/// "250 ms", "29.7 s", "3600 s".
std::string format_duration(Nanos time);
/// The same for a time in ms.
std::string format_ms(double ms);
/// A number that someone chose, or a product of such, with no exponent and no stray digits: "15.6".
std::string format_plain(double value, int digits = 4);
/// "2.5x".
std::string format_factor(double factor);
/// "0:07", "59:59", "1:00:00".
std::string format_clock(Nanos time);
/// "92.3%". A share that is not exactly 0 or 1 is never rounded to either.
std::string format_percent(double share);
/// The same, or "n/a".
std::string format_share(std::optional<double> share);
/// A Unix time in the local zone, by a strftime format.
std::string format_local_time(Nanos unix_time, const char* format);

}  // namespace replay
