#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/enums.hpp"
#include "results/causes/evidence.hpp"

// Why a run's slow requests were slow.

namespace replay {

enum class SlowCause : uint8_t {
  burst,
  long_prompts,
  cache_misses,
  kv_pressure,
  overload,
  server_slowdown,
  uneven_load,
  cap,
  unexplained
};
BOOST_DESCRIBE_ENUM(SlowCause, burst, long_prompts, cache_misses, kv_pressure, overload,
                    server_slowdown, uneven_load, cap, unexplained)

/// A stretch of the run in which requests were slow for one reason.
struct Episode {
  SlowCause cause = SlowCause::unexplained;
  Span time;
  uint64_t requests = 0;  // The slow requests in this episode.
  double share = 0;       // Their share of all slow requests.
  Evidence evidence;      // From the worst moment; `pressure` covers the whole episode.

  /// Nothing for a cause that more capacity would not mend.
  [[nodiscard]] std::optional<Bottleneck> bottleneck() const;
};

struct Causes {
  /// The tail is the requests that missed an objective, if the run did, or else the slow ones.
  uint64_t tail_requests = 0;
  bool tail_missed_objective = false;
  double slow_ms = 0;  // 0 if the run could not be examined.
  double fastest_ms = 0;
  /// Grouped by cause, the main cause first. Within a cause, the largest episode comes first.
  std::vector<Episode> episodes;

  [[nodiscard]] uint64_t requests_of(SlowCause cause) const;
  [[nodiscard]] double share_of(SlowCause cause) const;
};

Causes find_causes(const RunData& run, const Waits& waits, const std::vector<SloResult>& slos);

/// By how much more often than normal requests arrived in the buildup, unless chance explains that.
std::optional<double> rise_in_rate(const Evidence& evidence);

}  // namespace replay
