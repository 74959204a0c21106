#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cache/curve.hpp"
#include "cache/prefix_cache.hpp"
#include "ingest/load.hpp"
#include "math/distribution.hpp"
#include "schedule/selection.hpp"
#include "trace/trace.hpp"

// What a cache could do with a trace. Hits and capacities are in tokens.

namespace replay {

struct AnalysisOptions {
  CacheOptions cache;            // With no tier at all, one of unlimited capacity.
  std::vector<Policy> policies;  // To compare. The first is `cache.policy`.
  std::optional<uint32_t> chunk_size;
  std::optional<uint64_t> kv_bytes_per_token;
  Pacing pacing;  // Decides the order of the requests.
};

/// Totals over some rows.
struct Traffic {
  uint64_t rows = 0;
  uint64_t input_tokens = 0;
  uint64_t output_tokens = 0;
  uint64_t ideal = 0;
  uint64_t hits = 0;  // In the modelled cache.

  Traffic& operator+=(const Traffic& more);
  /// Nothing if there are no rows.
  [[nodiscard]] std::optional<double> share(uint64_t tokens) const;
};

struct TrafficWindow {
  Nanos start{};
  Nanos length{};
  Traffic traffic;
  std::vector<TierCounts> tiers;

  [[nodiscard]] std::optional<double> per_second(uint64_t count) const {
    return ratio(static_cast<double>(count), to_seconds(length));
  }
};

struct WorkingSet {
  uint64_t distinct = 0;
  uint64_t reused = 0;     // In blocks that are used more than once.
  uint64_t peak_live = 0;  // The most that at one time had been used and would be again.
};

/// Neighbouring capacities at all of which one of two policies has more hits.
struct Lead {
  Policy winner = Policy::lru;
  uint64_t from = 0;  // Both are capacities that were tried.
  uint64_t to = 0;
  double most = 0;  // Its largest lead, as a share of the prompt tokens.
  uint64_t most_at = 0;
};

struct PolicyResult {
  Policy policy = Policy::lru;
  std::vector<TierCounts> tiers;      // The given ones, under this policy.
  std::vector<CurvePoint> curve;      // One tier of each capacity, behind the pinned one.
  std::optional<uint64_t> beats_lru;  // The least of those capacities at which it has more hits.
  std::vector<Lead> leads;            // Where this policy or LRU is ahead.
};

struct PrefillRounds {
  Distribution rounds;
  std::map<uint64_t, uint64_t> requests;  // By rounds, rounded up to a power of two.
};

struct Analysis {
  AnalysisOptions options;
  Selection selected;
  bool order_is_certain = true;  // No server could change the order that was assumed.
  Traffic total;
  std::map<std::string, Traffic> kinds;  // Empty if no row has one.
  WorkingSet working_set;
  std::optional<Distribution> reuse_wait_ms;  // Since a block's last use. Unknown in a closed loop.
  std::vector<TrafficWindow> windows;
  std::vector<CurvePoint> curve;          // Of one LRU tier, at round capacities.
  std::map<int, uint64_t> capacities;     // By the percentage of the ideal that they reach.
  std::optional<CurvePoint> recommended;  // The least capacity with 90% of the ideal, rounded up.
  std::vector<TierCounts> tiers;
  std::vector<PolicyResult> policies;  // LRU first. Empty if no other was asked for.
  std::optional<PrefillRounds> prefill;

  /// Nothing unless the bytes of a token are known.
  [[nodiscard]] std::optional<double> gigabytes(uint64_t tokens) const;
  /// The distinct tokens that a tier and those before it can hold.
  [[nodiscard]] uint64_t reach_of(size_t tier) const;
};

/// Where each of two curves over the same capacities is ahead. Under 0.1 points is a tie.
std::vector<Lead> find_leads(const PolicyResult& one, const PolicyResult& other,
                             uint64_t input_tokens);

Analysis analyze(const Trace& trace, const AnalysisOptions& options);

/// The same for a file, whose remarks it logs. Throws an Error for one that cannot be analysed.
Analysis analyze(const LoadedTrace& loaded, const AnalysisOptions& options);

/// Windows joined into a dozen or fewer.
std::vector<TrafficWindow> coarse_windows(const std::vector<TrafficWindow>& windows);

}  // namespace replay
