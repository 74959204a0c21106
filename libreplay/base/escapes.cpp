#include "base/escapes.hpp"

#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <utility>

#include "base/text.hpp"

namespace replay {
namespace {

/// HTML's names for the punctuation of ASCII.
constexpr auto html_entities = std::to_array<std::pair<std::string_view, char>>(
    {{"amp", '&'},    {"lt", '<'},     {"gt", '>'},     {"quot", '"'},   {"apos", '\''},
     {"sol", '/'},    {"bsol", '\\'},  {"plus", '+'},   {"equals", '='}, {"lowbar", '_'},
     {"period", '.'}, {"comma", ','},  {"colon", ':'},  {"semi", ';'},   {"excl", '!'},
     {"quest", '?'},  {"num", '#'},    {"dollar", '$'}, {"percnt", '%'}, {"commat", '@'},
     {"ast", '*'},    {"hat", '^'},    {"grave", '`'},  {"lpar", '('},   {"rpar", ')'},
     {"lsqb", '['},   {"lbrack", '['}, {"rsqb", ']'},   {"rbrack", ']'}, {"lcub", '{'},
     {"lbrace", '{'}, {"rcub", '}'},   {"rbrace", '}'}, {"vert", '|'},   {"verbar", '|'}});

/// An escape of `length` bytes, if all of `digits` is the code of a character.
std::optional<Escape> numbered_escape(std::string_view digits, int base, size_t length) {
  uint32_t code = 0;
  const char* end = digits.data() + digits.size();
  const auto read = std::from_chars(digits.data(), end, code, base);
  const bool is_character = code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
  if (read.ec != std::errc() || read.ptr != end || !is_character) return std::nullopt;
  return Escape{code, length};
}

std::optional<Escape> backslash_escape(std::string_view text) {
  const char letter = text[1];
  if (letter == 'u' && text.size() >= 6) return numbered_escape(text.substr(2, 4), 16, 6);
  if (const size_t at = std::string_view("bfnrt").find(letter); at != std::string_view::npos)
    return Escape{U"\b\f\n\r\t"[at], 2};
  if (std::ispunct(static_cast<unsigned char>(letter)) == 0) return std::nullopt;
  return Escape{static_cast<char32_t>(letter), 2};
}

std::optional<Escape> html_escape(std::string_view text) {
  constexpr size_t longest_entity = 12;
  const size_t end = text.substr(0, longest_entity).find(';');
  if (end == std::string_view::npos) return std::nullopt;
  const std::string name = lower_case(text.substr(1, end - 1));
  if (name.starts_with("#x")) return numbered_escape(name.substr(2), 16, end + 1);
  if (name.starts_with('#')) return numbered_escape(name.substr(1), 10, end + 1);
  for (const auto& [known, character] : html_entities) {
    if (known == name) return Escape{static_cast<char32_t>(character), end + 1};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Escape> leading_escape(std::string_view text) {
  if (text.size() < 2) return std::nullopt;
  if (text.front() == '\\') return backslash_escape(text);
  if (text.front() == '&') return html_escape(text);
  if (text.front() != '%' || text.size() < 3) return std::nullopt;
  auto escape = numbered_escape(text.substr(1, 2), 16, 3);
  if (escape) escape->is_byte = true;
  return escape;
}

}  // namespace replay
