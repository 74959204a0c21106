#include "base/json_reader.hpp"

#include <algorithm>
#include <charconv>
#include <new>

#include <fmt/format.h>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

/// The length of the string literal that `text` starts with, or all of `text` if it never ends.
size_t string_length(std::string_view text) {
  for (size_t i = 1; i < text.size(); i += text[i] == '\\' ? 2U : 1U) {
    if (text[i] == '"') return i + 1;
  }
  return text.size();
}

bool is_huge_integer(std::string_view token) {
  const char* end = token.data() + token.size();
  int64_t negative = 0;
  uint64_t positive = 0;
  const auto result = token.starts_with('-') ? std::from_chars(token.data(), end, negative)
                                             : std::from_chars(token.data(), end, positive);
  return result.ec == std::errc::result_out_of_range && result.ptr == end;
}

std::string with_standard_numbers(std::string_view text) {
  std::string standard;
  while (!text.empty()) {
    const size_t length = text.front() == '"'
                              ? string_length(text)
                              : std::max<size_t>(text.find_first_of("\"{}[],: \t\r\n"), 1);
    const std::string_view token = text.substr(0, length);
    if (token == "NaN" || token == "Infinity" || token == "-Infinity") {
      standard += "null";
    } else if (is_huge_integer(token)) {
      standard += fmt::format("\"{}\"", token);
    } else {
      standard += token;
    }
    text.remove_prefix(token.size());
  }
  return standard;
}

/// Turns each surrogate escape, paired or not, into the escape of U+FFFD.
std::string without_surrogates(std::string text) {
  for (size_t i = 0; (i = text.find('\\', i)) != std::string::npos; i += 2) {
    const std::string escape = lower_case(std::string_view(text).substr(i, 6));
    if (escape.size() == 6 && escape >= "\\ud800" && escape <= "\\udfff") {
      text.replace(i, 6, "\\ufffd");
    }
  }
  return text;
}

}  // namespace

std::string Json::dump() const { return present_ ? simdjson::minify(element_) : "null"; }

JsonParser::JsonParser() {
  if (parser_.allocate(4 * limits::kibibyte, limits::json_depth + 1) != simdjson::SUCCESS) {
    throw std::bad_alloc();
  }
}

std::optional<Json> JsonParser::parse_strictly(std::string_view text) {
  simdjson::dom::element root;
  error_ = text.empty() ? simdjson::EMPTY : parser_.parse(text.data(), text.size()).get(root);
  if (error_ == simdjson::SUCCESS) return Json(root);
  return std::nullopt;
}

std::optional<Json> JsonParser::parse(std::string_view text) {
  if (const auto json = parse_strictly(text)) return json;
  if (error_ == simdjson::MEMALLOC || error_ == simdjson::DEPTH_ERROR) return std::nullopt;
  return parse_strictly(with_standard_numbers(text));
}

std::optional<Json> JsonParser::parse_generated(std::string_view text) {
  if (const auto json = parse(text)) return json;
  if (error_ != simdjson::UTF8_ERROR && error_ != simdjson::STRING_ERROR) return std::nullopt;
  return parse(without_surrogates(valid_utf8(text)));
}

std::string JsonParser::problem() const {
  switch (error_) {
    case simdjson::DEPTH_ERROR:
      return fmt::format("nested deeper than the limit of {} levels", limits::json_depth);
    case simdjson::MEMALLOC: return "too large to parse in the memory available";
    case simdjson::UTF8_ERROR: return "not valid UTF-8";
    case simdjson::NUMBER_ERROR: return "not valid JSON (a malformed number)";
    case simdjson::UNCLOSED_STRING: return "not valid JSON (a string is never closed)";
    case simdjson::STRING_ERROR: return "not valid JSON (a bad escape in a string)";
    case simdjson::UNESCAPED_CHARS: return "not valid JSON (a raw control code in a string)";
    default: return "not valid JSON";
  }
}

}  // namespace replay
