#include "base/json_writer.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/compile.h>
#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

void append_string(std::string& out, std::string_view text) {
  static constexpr auto plain_bytes = [] {
    std::array<bool, 256> plain{};
    for (size_t c = ' '; c <= '~'; ++c) plain.at(c) = c != '"' && c != '\\';
    return plain;
  }();
  const auto is_plain = [](char c) { return plain_bytes[static_cast<unsigned char>(c)]; };
  out += '"';
  if (std::ranges::all_of(text, is_plain)) {
    out += text;
  } else {
    for (const char c : valid_utf8(text)) {
      if (c == '"' || c == '\\') {
        out += {'\\', c};
      } else if (static_cast<unsigned char>(c) < ' ' || c == '\x7F') {
        out += fmt::format("\\u{:04x}", static_cast<int>(c));
      } else {
        out += c;
      }
    }
  }
  out += '"';
}

}  // namespace

std::string json_string(std::string_view text) {
  std::string json;
  append_string(json, text);
  return json;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  start_item();
  append_string(out_, name);
  out_ += ':';
  if (layout_ == Layout::indented) out_ += ' ';
  after_key_ = true;
  return *this;
}

void JsonWriter::value(std::string_view text) {
  start_item();
  append_string(out_, text);
}

void JsonWriter::value(double number) {
  if (!std::isfinite(number)) {
    value(std::nullopt);
    return;
  }
  std::array<char, 32> buffer{};
  const std::string_view digits(buffer.data(),
                                fmt::format_to(buffer.data(), FMT_COMPILE("{}"), number));
  raw(digits);
  if (std::ranges::none_of(digits, [](char c) { return c == '.' || c == 'e'; })) out_ += ".0";
}

void JsonWriter::milliseconds(std::chrono::nanoseconds time) {
  const int64_t size = std::abs(time.count());
  std::array<char, 32> buffer{};
  char* end = buffer.data();
  if (time.count() < 0) *end++ = '-';
  end = fmt::format_to(end, FMT_COMPILE("{}."), size / 1'000'000);
  int64_t rest = size % 1'000'000;
  do {
    *end++ = static_cast<char>('0' + (rest / 100'000));
    rest = rest % 100'000 * 10;
  } while (rest > 0);
  raw({buffer.data(), end});
}

void JsonWriter::raw(std::string_view json) {
  start_item();
  out_ += json;
}

void JsonWriter::start_item() {
  if (after_key_) {
    after_key_ = false;
    return;
  }
  if (!first_) out_ += ',';
  first_ = false;
  if (depth_ > 0) break_line();
}

void JsonWriter::break_line() {
  if (layout_ == Layout::compact) return;
  out_ += '\n';
  out_.append(2 * depth_, ' ');
}

void JsonWriter::open(char bracket) {
  start_item();
  out_ += bracket;
  ++depth_;
  first_ = true;
}

void JsonWriter::close(char bracket) {
  --depth_;
  if (!first_) break_line();
  out_ += bracket;
  first_ = false;
}

}  // namespace replay
