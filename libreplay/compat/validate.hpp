#pragma once

#include <string>

#include "base/files.hpp"

namespace replay {

struct AiperfValidation {
  bool passed = false;
  std::string text;  // For standard output, in AIPerf's words.
};

/// As `aiperf validate mooncake-trace` does, it checks only each row by itself.
AiperfValidation validate_as_aiperf(const fs::path& file);

}  // namespace replay
