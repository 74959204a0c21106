#pragma once

#include <functional>
#include <string>

#include "base/limits.hpp"

namespace replay {

/// The bytes of a request: `start` and then, for a long body, pieces that are made as they are
/// sent.
struct Outgoing {
  /// Making and writing so much takes some 0.1 ms, and then other requests get their turn.
  static constexpr size_t piece_bytes = 128 * limits::kibibyte;

  std::string start;
  size_t first_step = 0;  // Those before it are in `start`.
  size_t steps = 0;
  /// Appends from a step on until the string has about so many bytes, and returns the next step.
  std::function<size_t(std::string& out, size_t step, size_t bytes)> append;
};

}  // namespace replay
