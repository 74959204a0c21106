#pragma once

#include <cstdint>

#include "trace/trace.hpp"

// Changes to the lengths of a trace's prompts that keep what they share. Rows with text of their
// own are left alone. Each throws an Error for a row that would pass the limit on tokens.

namespace replay {

/// Scales the blocks with the prompts. Returns the factor that it used: the blocks of an agent
/// tree carry its messages, so there the factor is one that gives them a whole size.
double scale_prompts(Trace& trace, double factor);

/// AIPerf's multipliers. A row's prefix is its leading ids that the trace has more than once.
struct PromptMultipliers {
  double prefix = 1;
  double rest = 1;
  uint32_t roots = 1;  // Each row shares only with those that draw the same one.

  bool operator==(const PromptMultipliers&) const = default;
};

void multiply_prompts(Trace& trace, const PromptMultipliers& multipliers, uint32_t longest);

/// At least 1.
uint32_t scaled_length(const Row& row, double tokens);

}  // namespace replay
