#include "repeat.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include <fmt/format.h>

#include "base/text.hpp"
#include "prompt/body.hpp"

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

std::string shown_value(const std::string& name, const std::string& value) {
  if (name == "--api-key") return R"("$OPENAI_API_KEY")";
  if (name == "--header") {
    if (trim(value).starts_with('{')) return R"("$HEADERS")";
    const std::string header(trim(split(value, ':').front()));
    std::string variable = header;
    for (char& c : variable)
      c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? static_cast<char>(std::toupper(c))
                                                           : '_';
    return fmt::format(R"({}": ${}")", shell_word(header), variable);
  }
  if (name == "--extra") {
    std::vector<ExtraField> fields;
    merge_extra(fields, value);
    Secrets secrets;
    add_secrets(fields, secrets);
    return shell_word(secrets.redact(value));
  }
  if (name == "--extra-inputs" && names_a_secret(value)) return R"("$EXTRA_INPUTS")";
  const bool is_url = name == "--url" || name == "--proxy" || name == "--metrics" ||
                      name == "--gpu-telemetry" || name == "--server-metrics";
  return shell_word(is_url ? without_credentials(value) : value);
}

}  // namespace

void note_when_given(std::vector<FlagGroup>& groups, std::vector<Given>& given) {
  for (FlagGroup& group : groups) {
    for (Flag& flag : group.flags) {
      flag.set = [&given, original = flag](std::string_view text) {
        original.set(text);
        given.push_back({std::string(split(original.name, ',').back()),
                         original.value.empty() ? std::nullopt : std::optional<std::string>(text)});
      };
    }
  }
}

std::string repeat_command(std::string_view command_name, const std::vector<Given>& given) {
  constexpr std::array left_out{"--seed",      "--random-seed", "--out",   "--output-artifact-dir",
                                "--overwrite", "--json",        "--shard", "--start-at"};
  std::string command = fmt::format("replay {}", command_name);
  for (const auto& [name, value] : given) {
    if (std::ranges::count(left_out, name) > 0) continue;
    if (name.starts_with('-')) command += ' ' + name;
    if (value && !value->empty()) command += ' ' + shown_value(name, *value);
  }
  if (std::ranges::count(given, "--config", &Given::name) > 0) {  // The file may pin one.
    command += command_name == "profile" ? R"( --random-seed "$RANDOM$RANDOM")"
                                         : R"( --seed "$RANDOM$RANDOM")";
  }
  return command;
}

}  // namespace replay
