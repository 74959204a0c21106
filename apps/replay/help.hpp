#pragma once

#include <string>
#include <vector>

#include "command.hpp"

namespace replay {

std::string program_help(const std::vector<Command>& commands);
std::string command_help(const Command& command);

/// "; did you mean --duration?", or "" if none of `known` is close to `typed`.
std::string suggestion(std::string_view typed, const std::vector<std::string>& known);

}  // namespace replay
