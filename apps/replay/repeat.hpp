#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command.hpp"

namespace replay {

/// A flag as the user gave it.
struct Given {
  std::string name;  // The long one.
  std::optional<std::string> value;
};

/// Makes each flag also note itself in `given`.
void note_when_given(std::vector<FlagGroup>& groups, std::vector<Given>& given);

/// A shell command that makes the same run with a fresh seed, into a new folder. It holds no
/// credential: a variable stands for each.
std::string repeat_command(std::string_view command_name, const std::vector<Given>& given);

}  // namespace replay
