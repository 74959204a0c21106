#include "base/units.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

/// Splits "30s" into its number, if it has one, and its suffix.
std::pair<std::optional<double>, std::string_view> split_suffix(std::string_view text) {
  text = trim(text);
  const size_t end = text.find_last_of("0123456789.") + 1;
  return {to_number(text.substr(0, end)), trim(text.substr(end))};
}

std::optional<Nanos> time_unit(std::string_view name) {
  if (name == "ns") return 1ns;
  if (name == "us") return 1us;
  if (name == "ms") return 1ms;
  if (name == "s") return 1s;
  if (name == "m" || name == "min") return 1min;
  if (name == "h") return 1h;
  return std::nullopt;
}

std::string without_trailing_zeros(std::string number) {
  if (number.find('.') == std::string::npos) return number;
  number.erase(number.find_last_not_of('0') + 1);
  if (number.ends_with('.')) number.pop_back();
  return number;
}

}  // namespace

Nanos unix_now() { return std::chrono::system_clock::now().time_since_epoch(); }

std::optional<double> ratio(double part, double whole) {
  if (whole > 0) return part / whole;
  return std::nullopt;
}

std::optional<double> to_number(std::string_view text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  if (result.ec != std::errc() || result.ptr != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

Nanos parse_duration(std::string_view text, Nanos bare_unit) {
  const auto [number, suffix] = split_suffix(text);
  const auto unit = suffix.empty() ? bare_unit : time_unit(suffix);
  if (!number || !unit || *number < 0) {
    fail("{} is not a duration; write it as 30, 250ms, 30s, 5m or 1h", in_quotes(text));
  }
  if (*number * to_seconds(*unit) > to_seconds(longest_time)) {
    fail("{} is over 50 years; give a shorter duration", in_quotes(text));
  }
  return scaled(*unit, *number);
}

Nanos parse_positive_duration(std::string_view text) {
  const Nanos duration = parse_duration(text);
  if (duration < 1ms) fail("{} is too short; give 1ms or more", in_quotes(text));
  return duration;
}

Nanos parse_time_unit(std::string_view text) {
  if (text == "d") return 24h;
  const auto unit = time_unit(text);
  if (!unit || *unit > 1s) fail("{} is not a time unit; use s, ms, us, ns or d", in_quotes(text));
  return *unit;
}

uint64_t parse_count(std::string_view text, uint64_t min, uint64_t max) {
  uint64_t count = 0;
  const char* end = text.data() + text.size();
  const auto exact = std::from_chars(text.data(), end, count);
  bool valid = exact.ec == std::errc() && exact.ptr == end;
  if (!valid) {
    const auto [number, suffix] = split_suffix(text);
    const std::string unit = lower_case(suffix);
    const size_t power = unit.size() == 1 ? std::string_view("kmg").find(unit) + 1 : 0;
    const double value = number.value_or(-1) * std::pow(1000.0, static_cast<double>(power));
    valid = (unit.empty() || power > 0) && value >= 0 && value < 0x1p53 &&
            std::abs(value - std::round(value)) < 1e-6;
    if (valid) count = static_cast<uint64_t>(std::llround(value));
  }
  if (!valid || count < min || count > max) {
    fail("{} is not a whole number from {} to {}", in_quotes(text), format_count(min),
         format_count(max));
  }
  return count;
}

std::string parse_text(std::string_view text) {
  if (text.empty()) fail("the value is empty; is a shell variable unset?");
  return std::string(text);
}

bool parse_either(std::string_view text, std::string_view yes, std::string_view no) {
  if (text != yes && text != no) fail("{} is neither {} nor {}", in_quotes(text), yes, no);
  return text == yes;
}

uint16_t parse_port(std::string_view text) {
  return static_cast<uint16_t>(parse_count(text, 0, 65'535));
}

uint64_t parse_seed(std::string_view text) { return parse_count(text, 0, UINT64_MAX); }

uint64_t parse_bytes(std::string_view text) {
  const auto [number, suffix] = split_suffix(text);
  std::string unit = lower_case(suffix);
  const bool binary = unit.size() == 3 && unit.ends_with("ib");
  if (unit.ends_with('b')) unit.resize(unit.size() - (binary ? 2 : 1));
  const size_t power = unit.size() == 1 ? std::string_view("kmgt").find(unit) + 1 : 0;
  const double bytes =
      number.value_or(0) * std::pow(binary ? 1024 : 1000, static_cast<double>(power));
  if ((!unit.empty() && power == 0) || bytes < 1 || bytes > 1e15) {
    fail("{} is not a size; write it as 147456, 144KiB or 80GB", in_quotes(text));
  }
  return static_cast<uint64_t>(std::llround(bytes));
}

double parse_fraction(std::string_view text) {
  const auto [number, suffix] = split_suffix(text);
  const double value = number.value_or(-1) / (suffix == "%" ? 100 : 1);
  if ((!suffix.empty() && suffix != "%") || value < 0 || value > 1) {
    fail("{} is not a share from 0 to 1; write it as 0.05 or 5%", in_quotes(text));
  }
  return value;
}

double parse_positive(std::string_view text) {
  const auto number = to_number(trim(text));
  if (!number || *number <= 0) fail("{} is not a number above 0", in_quotes(text));
  return *number;
}

std::string format_count(uint64_t count) {
  std::string text = std::to_string(count);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string format_tokens(uint64_t count) {
  auto value = static_cast<double>(count);
  size_t power = 0;
  for (; value >= 999.5 && power < 3; ++power) value /= 1000;
  return without_trailing_zeros(format_number(value)) + std::array{"", "k", "M", "G"}.at(power);
}

std::string count_of(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_number(double value) {
  const double size = std::abs(value);
  if (size == 0) return "0";
  if (size >= 1e18) return fmt::format("{:.0f}", value);
  if (size >= 99.95) {
    return (value < 0 ? "-" : "") + format_count(static_cast<uint64_t>(std::llround(size)));
  }
  const int decimals = 2 - static_cast<int>(std::floor(std::log10(size * 1.0005)));
  return fmt::format("{:.{}f}", value, std::min(decimals, 6));
}

std::string format_duration(Nanos time) {
  if (time == 0s) return "0 s";
  if (time < 1s) return without_trailing_zeros(format_number(to_ms(time))) + " ms";
  return without_trailing_zeros(fmt::format("{:.{}f}", to_seconds(time), time < 10s ? 2 : 1)) +
         " s";
}

std::string format_ms(double ms) { return format_duration(from_ms(std::clamp(ms, 0.0, 1e12))); }

std::string format_plain(double value, int digits) {
  if (value == 0 || !std::isfinite(value)) return fmt::to_string(value);
  const int decimals = digits - 1 - static_cast<int>(std::floor(std::log10(std::abs(value))));
  return without_trailing_zeros(fmt::format("{:.{}f}", value, std::clamp(decimals, 0, 18)));
}

std::string format_factor(double factor) { return format_plain(factor) + 'x'; }

std::string format_clock(Nanos time) {
  const auto seconds = std::chrono::round<std::chrono::seconds>(std::max(time, 0ns)).count();
  if (seconds < 3600) return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
  return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

std::string format_percent(double share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  if (share < 1 && share >= 0.9995) return ">99.9%";
  return without_trailing_zeros(fmt::format("{:.1f}", share * 100)) + "%";
}

std::string format_share(std::optional<double> share) {
  return share ? format_percent(*share) : "n/a";
}

std::string format_local_time(Nanos unix_time, const char* format) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(unix_time).count();
  std::tm parts{};
  localtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

}  // namespace replay
