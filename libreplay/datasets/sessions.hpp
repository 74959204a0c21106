#pragma once

#include <cstdint>
#include <vector>

#include "base/random.hpp"

namespace replay {

inline constexpr uint32_t synth_block_size = 64;

/// One request of a generated session.
struct SessionTurn {
  double seconds = 0;  // Since the session began.
  uint32_t input_length = 0;
  uint32_t output_length = 0;
  std::vector<uint64_t> ids;  // A hash for each whole block, covering all the text up to its end.
};

/// Draws what one user or program does in one sitting. `kind` indexes `enterprise_kinds`. Sessions
/// with the same `seed` have system prompts, documents and templates in common.
std::vector<SessionTurn> draw_session(uint32_t kind, Random& random, uint64_t seed,
                                      uint32_t max_context);

}  // namespace replay
