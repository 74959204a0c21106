#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "command.hpp"

namespace replay {

enum class Listed : uint8_t { most_used, all };

std::string program_help(const std::vector<Command>& commands);
std::string command_help(const Command& command, Listed listed);

/// "; did you mean --duration?", or "" if none of `known` is close to `typed`.
std::string suggestion(std::string_view typed, const std::vector<std::string>& known);

}  // namespace replay
