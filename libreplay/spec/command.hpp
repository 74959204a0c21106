#pragma once

// The shell command that repeats a run. It is written into run.json and into reports.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace replay {

/// How a flag appears in the command. A flag whose value may hold a secret must say so here.
enum class InCommand : uint8_t {
  as_given,
  left_out,             // It belongs to one run, as the seed and the folder do.
  may_pin_seed,         // As given, and the command gets a fresh seed after it.
  api_key,              // A shell variable stands for the value.
  header_name,          // A shell variable stands for the header's value.
  without_credentials,  // A URL loses its user, password and query.
  extra_json,           // A JSON object loses the strings under names such as "api_key".
  extra_inputs,         // AIPerf's NAME:VALUE, for which a variable stands if it names a secret.
  kind_setting,         // KIND:NAME=VALUE, whose value appears as that of the flag --NAME would.
};

/// A flag as the user gave it.
struct Given {
  std::string flag;  // The long name, such as "--out", or "TRACE".
  std::optional<std::string> value;
  InCommand in_command = InCommand::as_given;

  /// The value with no secret in it, as a word of a shell command.
  [[nodiscard]] std::string shown_value() const;
};

/// A command that makes the same run with a fresh seed, into a new folder. `seed_flag` is the
/// command's name for the seed.
std::string repeat_command(std::string_view command_name, const std::vector<Given>& given,
                           std::string_view seed_flag = "--seed");

/// The words of such a command, each with its quotes.
std::vector<std::string> words_of_command(std::string_view command);

}  // namespace replay
