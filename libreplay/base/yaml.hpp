#pragma once

#include <string>
#include <vector>

#include <yaml-cpp/yaml.h>

#include "base/files.hpp"

namespace replay {

/// From 1.
uint32_t line_of(const YAML::Mark& mark);

/// The documents in `text`. Throws an Error that names `file`, the line and the likely cause.
std::vector<YAML::Node> parse_yaml(const fs::path& file, const std::string& text);

}  // namespace replay
