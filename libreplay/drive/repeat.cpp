#include "drive/repeat.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "base/secrets.hpp"
#include "base/text.hpp"
#include "protocol/body.hpp"

namespace replay {
namespace {

/// "[ROLE=]URL" without its user, password and query.
std::string without_credentials(std::string url) {
  url = url.substr(0, url.find('?'));
  const size_t at = url.rfind('@');
  if (at == std::string::npos) return url;
  const size_t scheme = url.find("://");
  const size_t role = url.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  const size_t from = scheme < at ? scheme + 3 : (url[role] == '=' ? role + 1 : 0);
  return url.erase(from, at + 1 - from);
}

std::string header_with_variable(const std::string& value) {
  if (trim(value).starts_with('{')) return R"("$HEADERS")";
  const std::string header(trim(split(value, ':').front()));
  std::string variable = header;
  for (char& c : variable)
    c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? static_cast<char>(std::toupper(c)) : '_';
  return fmt::format(R"({}": ${}")", shell_word(header), variable);
}

std::string without_secret_fields(const std::string& json) {
  std::vector<ExtraField> fields;
  merge_extra(fields, json);
  Secrets secrets;
  add_secrets(fields, secrets);
  return secrets.redact(json);
}

std::string shown_value(Repeat repeat, const std::string& value) {
  switch (repeat) {
    case Repeat::api_key: return R"("$OPENAI_API_KEY")";
    case Repeat::header_name: return header_with_variable(value);
    case Repeat::without_credentials: return shell_word(without_credentials(value));
    case Repeat::extra_json: return shell_word(without_secret_fields(value));
    case Repeat::extra_inputs:
      return names_a_secret(value) ? R"("$EXTRA_INPUTS")" : shell_word(value);
    case Repeat::as_given:
    case Repeat::left_out:
    case Repeat::may_pin_seed: break;
  }
  return shell_word(value);
}

}  // namespace

std::string repeat_command(std::string_view command_name, const std::vector<Given>& given,
                           std::string_view seed_flag) {
  std::string command = fmt::format("replay {}", command_name);
  for (const auto& [name, value, repeat] : given) {
    if (repeat == Repeat::left_out) continue;
    if (name.starts_with('-')) command += ' ' + name;
    if (value && !value->empty()) command += ' ' + shown_value(repeat, *value);
  }
  if (std::ranges::count(given, Repeat::may_pin_seed, &Given::repeat) > 0)
    command += fmt::format(R"( {} "$RANDOM$RANDOM")", seed_flag);
  return command;
}

}  // namespace replay
