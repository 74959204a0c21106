#pragma once

#include <string>
#include <vector>

#include "command.hpp"

namespace replay {

/// docs/reference.md, from the declarations of the options, model keys, metrics and errors.
std::string reference_markdown(const std::vector<Command>& commands);

}  // namespace replay
