#pragma once

#include <vector>

#include "results/causes/waits.hpp"
#include "results/goodput.hpp"

// Which requests of a run were slow, and which of them were slow at the same time.

namespace replay {

struct SlowRequest {
  const Wait* wait = nullptr;
  Span time;            // While it was being slow.
  double severity = 0;  // How many times over the line that it crossed. Under 1 if it crossed none.
  bool in_decode = false;         // It was slow after its first token, and not before.
  bool missed_objective = false;  // One that the run as a whole missed too.
};

/// Slow requests whose times overlap, by those times.
struct SlowGroup {
  std::vector<SlowRequest> requests;
  Span time;
  size_t worst = 0;
  uint64_t missed_objective = 0;

  [[nodiscard]] const SlowRequest& worst_request() const { return requests[worst]; }
  [[nodiscard]] uint32_t server() const { return worst_request().wait->record->url_index; }
};

struct Tail {
  double usual_ms = 0;     // The wait for a first token that is no surprise in this run.
  double slow_ms = 0;      // The wait from which a request is slow.
  double long_prompt = 0;  // The tokens from which a prompt is out of the ordinary in this run.
  std::vector<SlowGroup> groups;  // By time.
  uint64_t slow = 0;
  uint64_t missed_objective = 0;
};

/// `is_short_of_kv` says that the server preempted requests all through the run.
Tail find_tail(const RunData& run, const Waits& waits, const std::vector<SloResult>& slos,
               bool is_short_of_kv);

}  // namespace replay
