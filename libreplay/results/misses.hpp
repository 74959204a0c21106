#pragma once

#include "results/run_data.hpp"
#include "trace/misses.hpp"

namespace replay {

/// Successful requests that were reported a block or more short of their ideal.
struct Shortfall {
  uint64_t requests = 0;
  uint64_t tokens = 0;
  std::vector<uint32_t> first_lines;  // Of the trace.
};

struct Shortfalls {
  Shortfall all;
  /// The requests in `all` that started while another request was still prefilling their prefix.
  Shortfall in_prefill;
};

struct RunMisses {
  /// The misses that are the server's doing. Nothing if it reported no cached tokens.
  std::optional<Shortfalls> shortfalls;
  /// The same by reason and, in a recording, those that the prompts cause.
  std::optional<Misses> reasons;
};

RunMisses find_run_misses(const RunData& run);

}  // namespace replay
