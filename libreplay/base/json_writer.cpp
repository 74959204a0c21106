#include "base/json_writer.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include <fmt/compile.h>
#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

constexpr size_t longest_number = 32;

bool is_plain(char byte) {
  static constexpr auto plain_bytes = [] {
    std::array<bool, 256> plain{};
    for (size_t c = ' '; c <= '~'; ++c) plain.at(c) = c != '"' && c != '\\';
    return plain;
  }();
  return plain_bytes[static_cast<unsigned char>(byte)];
}

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : valid_utf8(text)) {
    if (c == '"' || c == '\\') {
      out += {'\\', c};
    } else if (static_cast<unsigned char>(c) < ' ' || c == '\x7F') {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  return out;
}

struct ThreeDigits {
  std::array<char, 3> digits;
  uint8_t trailing_zeros;
};

constexpr auto three_digits = [] {
  std::array<ThreeDigits, 1000> table{};
  for (size_t n = 0; n < table.size(); ++n) {
    const auto digit = [&](size_t place) { return static_cast<char>('0' + (n / place % 10)); };
    table.at(n) = {{digit(100), digit(10), digit(1)}};
    for (const size_t place : {10U, 100U, 1000U}) {
      if (n % place == 0) ++table.at(n).trailing_zeros;
    }
  }
  return table;
}();

/// Writes `count` / 1,000,000 with the fewest decimals, but at least one. An hour's records have
/// millions of such times, and writing them was a tenth of a simulation's CPU.
char* write_millionths(char* out, int64_t count) {
  if (count < 0) *out++ = '-';
  const auto size = static_cast<uint64_t>(std::abs(count));
  const uint64_t whole = size / 1'000'000;
  if (whole < 1000) {
    const size_t skipped = (whole < 10 ? 1U : 0U) + (whole < 100 ? 1U : 0U);
    for (size_t i = 0; i < 3; ++i)
      out[i] = three_digits[whole].digits[std::min<size_t>(i + skipped, 2)];
    out += 3 - skipped;
  } else {
    out = std::to_chars(out, out + 20, whole).ptr;
  }
  const auto rest = static_cast<uint32_t>(size % 1'000'000);
  const ThreeDigits& high = three_digits[rest / 1000];
  const ThreeDigits& low = three_digits[rest % 1000];
  *out = '.';
  std::memcpy(out + 1, &high, sizeof high);
  std::memcpy(out + 4, &low, sizeof low);
  return out + 7 -
         (low.trailing_zeros < 3 ? low.trailing_zeros : std::min(3 + high.trailing_zeros, 5));
}

char* write_double(char* out, double number) {
  // A decimal of up to 15 digits is the shortest that reads back as its double.
  if (number >= 1e-4 && number < 1e9) {
    const int64_t millionths = std::lrint(number * 1e6);
    if (static_cast<double>(millionths) / 1e6 == number) return write_millionths(out, millionths);
  }
  char* end = fmt::format_to(out, FMT_COMPILE("{}"), number);
  const bool is_whole = std::none_of(out, end, [](char c) { return c == '.' || c == 'e'; });
  return is_whole ? std::copy_n(".0", 2, end) : end;
}

}  // namespace

std::string json_string(std::string_view text) {
  std::string json;
  JsonWriter(json).value(text);
  return json;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  start_item();
  put_string(name);
  put(':');
  if (layout_ == Layout::indented) put(' ');
  after_key_ = true;
  return *this;
}

void JsonWriter::value(std::string_view text) {
  start_item();
  put_string(text);
  end_item();
}

void JsonWriter::value(double number) {
  if (!std::isfinite(number)) return value(std::nullopt);
  start_item();
  keep_up_to(write_double(room(longest_number), number));
  end_item();
}

void JsonWriter::gaps_in_ms(std::span<const std::chrono::nanoseconds> times) {
  start_item();
  put('[');
  for (size_t i = 1; i < times.size();) {
    const size_t stop = std::min(times.size(), i + 32);
    char* out = room(32 * longest_number);
    for (; i < stop; ++i) {
      if (i > 1) *out++ = ',';
      out = write_millionths(out, (times[i] - times[i - 1]).count());
    }
    keep_up_to(out);
  }
  put(']');
  end_item();
}

void JsonWriter::raw(std::string_view json) {
  start_item();
  put(json);
  end_item();
}

char* JsonWriter::room(size_t bytes) {
  if (used_ + bytes > buffer_.size()) flush();
  return buffer_.data() + used_;
}

void JsonWriter::put(char byte) {
  *room(1) = byte;
  ++used_;
}

void JsonWriter::put(std::string_view bytes) {
  if (bytes.size() <= buffer_.size())
    return keep_up_to(std::ranges::copy(bytes, room(bytes.size())).out);
  flush();
  out_ += bytes;
}

void JsonWriter::put_string(std::string_view text) {
  // Most are short keys, which one loop checks and copies.
  if (text.size() < buffer_.size() / 4) {
    char* out = room(text.size() + 2);
    *out++ = '"';
    size_t plain_bytes = 0;
    for (const char byte : text) plain_bytes += is_plain(*out++ = byte) ? 1U : 0U;
    *out++ = '"';
    if (plain_bytes == text.size()) return keep_up_to(out);
  }
  put('"');
  std::ranges::all_of(text, is_plain) ? put(text) : put(escaped(text));
  put('"');
}

void JsonWriter::flush() { out_.append(buffer_.data(), std::exchange(used_, 0)); }

void JsonWriter::start_item() {
  if (std::exchange(after_key_, false)) return;
  if (!std::exchange(first_, false)) put(',');
  if (depth_ > 0 && layout_ == Layout::indented) break_line();
}

void JsonWriter::end_item() {
  if (depth_ == 0) flush();
}

void JsonWriter::break_line() {
  put('\n');
  for (size_t level = 0; level < indent_ + depth_; ++level)
    keep_up_to(std::copy_n("  ", 2, room(2)));
}

void JsonWriter::open(char bracket) {
  start_item();
  put(bracket);
  ++depth_;
  first_ = true;
}

void JsonWriter::close(char bracket) {
  --depth_;
  if (!std::exchange(first_, false) && layout_ == Layout::indented) break_line();
  put(bracket);
  end_item();
}

}  // namespace replay
