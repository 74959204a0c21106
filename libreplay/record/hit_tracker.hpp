#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "cache/curve.hpp"
#include "cache/prefix_cache.hpp"
#include "record/record.hpp"
#include "schedule/assumed_order.hpp"

namespace replay {

/// Which blocks the prompts of a run share.
Sharing sharing_in(const Pacing& pacing, bool shares_system_prompt);

/// Gives each record its ideal and predicted cache hits, by passing the requests through the cache
/// model in the order in which they started.
class HitTracker {
 public:
  HitTracker(const Trace& trace, const Pacing& pacing, const CacheOptions& cache, Shard shard = {},
             bool shares_system_prompt = false);

  /// Any thread may call it. It only notes the order, and does nothing where that is known ahead.
  void started(const Dispatch& dispatch);

  // One thread at a time may call these.
  void add_hits(Record& record);
  /// The hit rate by capacity of one LRU tier, over all that the run will send. Empty unless the
  /// order of requests is known before the run.
  [[nodiscard]] std::vector<CurvePoint> planned_curve() const;
  /// The same for the requests so far, where there is no planned curve.
  [[nodiscard]] std::vector<CurvePoint> measured_curve() const;

 private:
  struct Hits {
    std::optional<uint32_t> ideal, predicted;
    std::optional<uint64_t> source;
  };

  std::optional<Dispatch> next_start();
  void model(const Dispatch& dispatch);
  [[nodiscard]] std::vector<CurvePoint> curve() const;

  const Trace& trace_;
  Shard shard_;
  /// A shard cannot see when the others' requests start, so all shards assume the same order.
  std::optional<AssumedOrder> assumed_;
  bool in_trace_order_ = false;  // Then `sequence_` has all rows from the start.
  BlockSequence sequence_;
  size_t warmup_requests_ = 0;  // Of lanes. They come first.
  std::optional<PrefixCache> cache_;
  std::vector<uint64_t> ids_;       // Of the requests modelled so far, in their order.
  std::map<uint64_t, Hits> ahead_;  // By id, for requests that have no record yet.

  std::mutex mutex_;
  std::deque<Dispatch> starts_;
};

}  // namespace replay
