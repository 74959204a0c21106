#pragma once

// Which kind of traffic slows which, from the records of one run. docs/mixing.md has the method.

#include <optional>
#include <string>
#include <vector>

#include "results/causes/waits.hpp"

namespace replay {

/// How one kind is in another's way.
enum class Obstacle : uint8_t {
  prompts,
  replies,  // Each step takes longer for the requests and the context in its batch.
  places,   // Its requests hold the places in the batch, or the KV memory.
};

/// The mean time that a request of `kind` would gain if there were none of `by`.
struct Interference {
  std::string kind;
  std::string by;
  double ttft_ms = 0;
  std::optional<double> decode_ms;  // Unknown if no reply of the kind shows its undisturbed pace.
  // The same as shares of the kind's mean TTFT and decode time.
  double ttft_share = 0;
  double decode_share = 0;
  // What most of each was lost to.
  Obstacle in_ttft = Obstacle::prompts;
  Obstacle in_decode = Obstacle::prompts;

  [[nodiscard]] double largest_share() const { return std::max(ttft_share, decode_share); }
};

struct InterferenceMatrix {
  std::vector<Interference> pairs;  // Those that the records show, the largest share first.
  std::string reason;               // Why the records cannot tell at all, or "".
};

/// Its time grows as n log n with the requests, and in proportion to the kinds.
InterferenceMatrix find_interference(const RunData& run, const Waits& waits);

}  // namespace replay
