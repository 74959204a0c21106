#include "base/text.hpp"

#include <algorithm>
#include <cctype>
#include <cstdint>

#include <fmt/format.h>
#include <utf8.h>

namespace replay {
namespace {

/// C0 and C1 controls, and the characters that reorder or break a line without being one.
bool is_control(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
         (c >= 0x2066 && c <= 0x2069);
}

}  // namespace

std::string_view trim(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string join_with_and(std::vector<std::string> parts) {
  if (parts.size() < 2) return join(parts, "");
  const std::string last = std::move(parts.back());
  parts.pop_back();
  return join(parts, ", ") + ", and " + last;
}

void add_distinct(std::string& list, std::string_view value) {
  if (value.empty() || std::ranges::count(split(list, '|'), value, trim) > 0) return;
  list.append(list.empty() ? "" : " | ").append(value);
}

std::string capitalized(std::string_view text) {
  std::string result(text);
  if (!text.empty() && text[0] >= 'a' && text[0] <= 'z' && !text.starts_with("http"))
    result[0] = static_cast<char>(text[0] - 'a' + 'A');
  return result;
}

std::string as_sentence(std::string_view text) { return capitalized(text) + '.'; }

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
}

std::string valid_utf8(std::string_view text) { return utf8::replace_invalid(text); }

std::string printable(std::string_view text, size_t max_bytes) {
  constexpr std::string_view ellipsis = "...";
  std::string shown;
  size_t cut = 0;  // The last character boundary that leaves room for the ellipsis.
  const std::string valid = valid_utf8(trim(text));
  for (auto next = valid.begin(); next != valid.end();) {
    const char32_t character = utf8::next(next, valid.end());
    if (!is_control(character)) {
      utf8::append(character, shown);
    } else if (character >= '\t' && character <= '\r' && !shown.ends_with(' ')) {
      shown += ' ';
    }
    if (shown.size() > max_bytes) return shown.substr(0, cut).append(ellipsis);
    if (shown.size() + ellipsis.size() <= max_bytes) cut = shown.size();
  }
  return shown;
}

std::string in_quotes(std::string_view text) { return fmt::format("'{}'", printable(text, 80)); }

std::string shell_word(std::string text) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains("%+,-./:=@_", {&c, 1});
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  replace_all(text, "'", R"('\'')");
  return '\'' + text + '\'';
}

}  // namespace replay
