#include "base/secrets.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include <utf8.h>

#include "base/text.hpp"

namespace replay {
namespace {

/// One character, as JSON, HTML or a URL spells it.
struct Escape {
  char32_t code = 0;
  size_t length = 0;     // Of its spelling.
  bool is_byte = false;  // As in a URL, where it may be a part of a character.
};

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

/// The escape with which `text` begins, if it begins with one.
std::optional<Escape> leading_escape(std::string_view text) {
  if (text.size() < 2) return std::nullopt;
  if (text.front() == '\\') return backslash_escape(text);
  if (text.front() == '&') return html_escape(text);
  if (text.front() != '%' || text.size() < 3) return std::nullopt;
  auto escape = numbered_escape(text.substr(1, 2), 16, 3);
  if (escape) escape->is_byte = true;
  return escape;
}

/// A proxy may wrap a server's JSON in its own, or in HTML, and each layer escapes the one inside.
constexpr int escape_layers = 3;
/// A shorter secret is hidden only in its own case. The usual key for an open server is "EMPTY",
/// and hiding every "empty" would ruin the messages.
constexpr size_t shortest_in_any_case = 6;

/// A text with some layers of escapes undone.
struct Unescaped {
  std::string text;
  std::vector<uint32_t> origins;  // Where each byte, and the end, stood in the original.

  explicit Unescaped(std::string_view original) : text(original), origins(original.size() + 1) {
    std::iota(origins.begin(), origins.end(), 0);
  }

  /// Returns false if there was no escape left.
  bool undo_layer() {
    std::string plain;
    for (size_t at = 0; at < text.size();) {
      const size_t from = plain.size();
      const auto escape = leading_escape(std::string_view(text).substr(at));
      if (escape && !escape->is_byte) {
        utf8::append(escape->code, plain);
      } else {
        plain += escape ? static_cast<char>(escape->code) : text[at];
      }
      // No character is longer than its escape, so this overwrites only what has been read.
      const uint32_t origin = origins[at];
      for (size_t i = from; i < plain.size(); ++i) origins[i] = origin;
      at += escape ? escape->length : 1;
    }
    origins[plain.size()] = origins[text.size()];
    const bool changed = plain.size() < text.size();
    text = std::move(plain);
    return changed;
  }
};

/// From and to, in the original text.
using HiddenSpans = std::vector<std::pair<size_t, size_t>>;

void find_secret(const Unescaped& layer, const std::string& secret, HiddenSpans& spans) {
  const bool any_case = secret.size() >= shortest_in_any_case;
  const std::string text = any_case ? lower_case(layer.text) : layer.text;
  const std::string wanted = any_case ? lower_case(secret) : secret;
  for (size_t at = 0; (at = text.find(wanted, at)) != std::string::npos; at += wanted.size())
    spans.emplace_back(layer.origins[at], layer.origins[at + wanted.size()]);
}

}  // namespace

bool names_a_secret(std::string_view name) {
  constexpr std::array hints{"auth", "key", "token", "secret", "pass", "cookie", "sig", "cred"};
  const std::string lower = lower_case(name);
  return std::ranges::any_of(hints, [&](const char* hint) { return contains(lower, hint); });
}

bool names_a_secret_setting(std::string_view name) {
  std::string rest = lower_case(name);
  for (const char* harmless : {"tokens", "tokenizer"}) replace_all(rest, harmless, "");
  return names_a_secret(rest);
}

bool is_plain_setting(std::string_view name, std::string_view value) {
  const auto is_plain = [](std::string_view text) {
    return !text.empty() && text.size() <= 120 && std::ranges::all_of(text, [](char c) {
      return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains("._-+/", {&c, 1});
    });
  };
  return is_plain(name) && is_plain(value) && !names_a_secret_setting(name);
}

void Secrets::add(std::string_view secret) {
  if (secret.empty()) return;
  // What looks like an escape in the secret itself is undone along with the server's.
  Unescaped form(secret);
  forms_.insert(form.text);
  for (int layer = 0; layer < escape_layers && form.undo_layer(); ++layer) forms_.insert(form.text);
}

std::string Secrets::redact(std::string text, size_t min_length) const {
  if (forms_.empty()) return text;
  HiddenSpans spans;
  Unescaped layer(text);
  for (int undone = 0;; ++undone) {
    for (const std::string& form : forms_) {
      if (form.size() >= min_length) find_secret(layer, form, spans);
    }
    if (undone == escape_layers || !layer.undo_layer()) break;
  }
  if (spans.empty()) return text;
  std::ranges::sort(spans);
  std::string clean;
  size_t done = 0;
  for (const auto& [from, to] : spans) {
    if (from >= done) clean.append(text, done, from - done).append("***");
    done = std::max(done, to);
  }
  return clean.append(text, done);
}

}  // namespace replay
