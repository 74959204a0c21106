#pragma once

#include <string>

#include "base/files.hpp"
#include "serving/model.hpp"

namespace replay::serving {

/// The text of a model file, with comments for the person who edits it.
std::string to_yaml(Model model);

/// Throws an Error that names `file`, the line and the field.
Model parse_model(const fs::path& file, const std::string& text);

}  // namespace replay::serving
