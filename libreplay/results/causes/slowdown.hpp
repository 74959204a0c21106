#pragma once

#include <optional>

#include "results/causes/tail.hpp"

// The signs that a server did less with its time than it usually does.

namespace replay {

/// The share of `span` that a server spent on prefill, at the best speed that it showed.
double prefill_share(const Waits& waits, uint32_t server, Span span);

/// The longest time in which the group's server sent no token to anyone, if that held up several
/// requests and no prefill explains it.
std::optional<Span> find_silence(const Waits& waits, const Tail& tail, const SlowGroup& group);

struct SlowDecoding {
  double factor = 1;  // Against the usual time between tokens.
  Nanos onset{};
};

/// Compares the time between tokens with that at the same server outside all slow groups.
class DecodingPace {
 public:
  DecodingPace(const RunData& run, const Waits& waits, const Tail& tail);

  /// Nothing unless it was at least twice as long, for a second or more, and neither prefill nor a
  /// larger batch explains that.
  [[nodiscard]] std::optional<SlowDecoding> find_slowdown(const SlowGroup& group) const;

 private:
  const RunData& run_;
  const Waits& waits_;
  struct Usual {
    std::vector<double> gaps_ms;  // Sorted.
    double streams = 0;           // That were decoding at a time.
  };
  std::map<uint32_t, Usual> usual_;
};

}  // namespace replay
