#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace replay {

/// How a flag appears in the command that repeats a run. That command is written into reports, so
/// a flag whose value may hold a secret must say so here.
enum class Repeat : uint8_t {
  as_given,
  left_out,             // It belongs to this one run, as its seed and its folder do.
  may_pin_seed,         // As given, and the command gets a fresh seed after it.
  api_key,              // A variable stands for its value.
  header_name,          // A variable stands for the header's value.
  without_credentials,  // A URL loses its user, password and query.
  extra_json,           // A JSON object loses the strings under names such as "api_key".
  extra_inputs,         // AIPerf's NAME:VALUE, for which a variable stands if it names a secret.
};

/// A flag as the user gave it.
struct Given {
  std::string name;  // The long one.
  std::optional<std::string> value;
  Repeat repeat = Repeat::as_given;
};

/// A shell command that makes the same run with a fresh seed, into a new folder. `seed_flag` is the
/// command's name for the seed.
std::string repeat_command(std::string_view command_name, const std::vector<Given>& given,
                           std::string_view seed_flag = "--seed");

}  // namespace replay
