#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace replay {

/// The traces of a folder: its *.json files, by name. None for anything but a folder.
std::vector<fs::path> traces_in(const fs::path& folder);

/// A file, or a folder that has traces.
bool may_hold_trace(const fs::path& path);

/// The sha256 of a folder is that of what `sha256sum *.json` prints in it.
std::string sha256_of_folder(const fs::path& folder,
                             const std::function<std::string(const fs::path&)>& sha256_of_file);

/// Of a file or a folder.
std::string sha256_of(const fs::path& path);

}  // namespace replay
