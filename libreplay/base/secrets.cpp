#include "base/secrets.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <functional>

#include <fmt/format.h>

#include "base/json_writer.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) != 0 || contains("-._~", {&c, 1})) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", byte);
    }
  }
  return encoded;
}

/// Go, Java and .NET write characters such as + and = in JSON as \u002B and \u003d.
std::string without_needless_escapes(std::string_view text) {
  std::string plain;
  for (size_t at = 0;
       (at = text.find("\\u00")) != std::string_view::npos && at + 6 <= text.size();) {
    const std::string_view digits = text.substr(at + 4, 2);
    uint8_t code = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);
    const bool needless = code > '"' && code <= '~' && code != '\\';
    plain += text.substr(0, needless ? at : at + 6);
    if (needless) plain += static_cast<char>(code);
    text.remove_prefix(at + 6);
  }
  return plain.append(text);
}

}  // namespace

bool names_a_secret(std::string_view name) {
  constexpr std::array hints{"auth", "key", "token", "secret", "pass", "cookie", "sig", "cred"};
  const std::string lower = lower_case(name);
  return std::ranges::any_of(hints, [&](const char* hint) { return contains(lower, hint); });
}

void Secrets::add(std::string_view secret) {
  if (secret.empty()) return;
  std::string json = json_string(secret);
  json = json.substr(1, json.size() - 2);
  std::string json_with_slashes = json;
  replace_all(json_with_slashes, "/", "\\/");
  std::string html(secret);
  replace_all(html, "&", "&amp;");
  replace_all(html, "<", "&lt;");
  replace_all(html, ">", "&gt;");
  replace_all(html, "\"", "&quot;");
  forms_.insert(forms_.end(),
                {std::string(secret), json, json_with_slashes, html, percent_encoded(secret)});
  std::ranges::sort(forms_, std::greater(),
                    [](const std::string& form) { return std::pair(form.size(), form); });
  forms_.erase(std::ranges::unique(forms_).begin(), forms_.end());
}

std::string Secrets::redact(std::string text, size_t min_length) const {
  if (!forms_.empty()) text = without_needless_escapes(text);
  for (const std::string& form : forms_) {
    if (form.size() >= min_length) replace_all(text, form, "***");
  }
  return text;
}

}  // namespace replay
