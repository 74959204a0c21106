#pragma once

#include <functional>
#include <string>

namespace replay {

/// The bytes of a request: `start` and then, for a long body, pieces that are made as they are
/// sent.
struct Outgoing {
  std::string start;
  size_t steps = 0;
  /// Appends from a step on until the string has about so many bytes, and returns the next step.
  std::function<size_t(std::string& out, size_t step, size_t bytes)> append;
};

}  // namespace replay
