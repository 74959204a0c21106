#include "spec/command.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "base/secrets.hpp"
#include "base/text.hpp"
#include "protocol/body.hpp"
#include "spec/kinds.hpp"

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

/// "X_API_KEY" for "x-api-key".
std::string variable_for(std::string name) {
  for (char& c : name)
    c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? static_cast<char>(std::toupper(c)) : '_';
  return name;
}

/// `owner` goes before the variable's name.
std::string header_with_variable(const std::string& value, const std::string& owner = "") {
  if (trim(value).starts_with('{')) return R"("$HEADERS")";
  const std::string header(trim(split(value, ':').front()));
  return fmt::format(R"({}": ${}")", shell_word(header), variable_for(owner + header));
}

std::string without_secret_fields(const std::string& json) {
  std::vector<ExtraField> fields;
  merge_extra(fields, json);
  Secrets secrets;
  add_secrets(fields, secrets);
  return secrets.redact(json);
}

std::string shown_kind_setting(const std::string& text) {
  const auto [kind, name, value] = split_kind_setting(text);
  const std::string subject = fmt::format("{}:{}=", kind, name);
  const std::string owner = fmt::format("for_{}_", kind);
  if (name == "header") return shell_word(subject) + header_with_variable(value, owner);
  if (name == "api-key" || name == "cache-salt")
    return fmt::format(R"({}"${}")", shell_word(subject), variable_for(owner + name));
  if (name == "url") return shell_word(subject + without_credentials(value));
  return shell_word(subject + (name == "extra" ? without_secret_fields(value) : value));
}

}  // namespace

std::string Given::shown_value() const {
  const std::string text = value.value_or("");
  switch (in_command) {
    case InCommand::api_key: return R"("$OPENAI_API_KEY")";
    case InCommand::header_name: return header_with_variable(text);
    case InCommand::without_credentials: return shell_word(without_credentials(text));
    case InCommand::extra_json: return shell_word(without_secret_fields(text));
    case InCommand::extra_inputs:
      return names_a_secret(text) ? R"("$EXTRA_INPUTS")" : shell_word(text);
    case InCommand::kind_setting: return shown_kind_setting(text);
    case InCommand::as_given:
    case InCommand::left_out:
    case InCommand::may_pin_seed: break;
  }
  return shell_word(text);
}

std::string repeat_command(std::string_view command_name, const std::vector<Given>& given,
                           std::string_view seed_flag) {
  std::string command = fmt::format("replay {}", command_name);
  for (const Given& one : given) {
    if (one.in_command == InCommand::left_out) continue;
    if (one.flag.starts_with('-')) command += ' ' + one.flag;
    if (one.value && !one.value->empty()) command += ' ' + one.shown_value();
  }
  if (std::ranges::count(given, InCommand::may_pin_seed, &Given::in_command) > 0)
    command += fmt::format(R"( {} "$RANDOM$RANDOM")", seed_flag);
  return command;
}

std::vector<std::string> words_of_command(std::string_view command) {
  std::vector<std::string> words(1);
  char quote = 0;
  for (const char c : command) {
    if (c == ' ' && quote == 0) {
      words.emplace_back();
      continue;
    }
    const bool is_escaped = words.back().ends_with('\\');
    if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '\'' || c == '"') && !is_escaped) {
      quote = c;
    }
    words.back() += c;
  }
  return words;
}

}  // namespace replay
