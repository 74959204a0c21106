#include "record/hit_tracker.hpp"

#include <algorithm>

namespace replay {

Sharing sharing_in(const Pacing& pacing, bool shares_system_prompt) {
  // Only then may the very same prompt be sent twice, so that all of it can hit.
  return {.counts_tails = pacing.prefixes == Prefixes::shared,
          .shares_system_prompt = shares_system_prompt,
          .heeds_messages = true};
}

HitTracker::HitTracker(const Trace& trace, const Pacing& pacing, const CacheOptions& cache,
                       Shard shard, bool shares_system_prompt)
    : trace_(trace), shard_(shard), sequence_(trace, sharing_in(pacing, shares_system_prompt)) {
  // Lanes share next to nothing with each other, so a shard's own order gives its ideal hits. What
  // the others' lanes push out of a cache, it cannot tell.
  const bool lacks_other_lanes = pacing.lanes && shard.count > 1;
  if (order_is_certain(trace, pacing) || (shard.count > 1 && !lacks_other_lanes))
    assumed_.emplace(trace, pacing, shard.count);
  if (!cache.tiers.empty() && !lacks_other_lanes) cache_.emplace(cache, trace.block_size);
  in_trace_order_ = assumed_ && pacing.timing == Timing::timestamps && !trace.has_trees();
  if (!in_trace_order_) return;
  for (const Row& row : std::span(trace.rows).first(rows_in_reach(trace, pacing)))
    sequence_.add(row, pacing.prefix_set_of(row.conversation, 0));
}

void HitTracker::started(const Dispatch& dispatch) {
  if (assumed_) return;
  const std::scoped_lock lock(mutex_);
  starts_.push_back(dispatch);
}

void HitTracker::add_hits(Record& record) {
  while (!ahead_.contains(record.index)) {
    const auto dispatch = next_start();
    if (!dispatch) return;
    model(*dispatch);
  }
  const Hits hits = ahead_.extract(record.index).mapped();
  record.metrics.set(Metric::ideal_cached, hits.ideal);
  record.metrics.set(Metric::predicted_cached, hits.predicted);
  record.prefix_from = hits.source;
}

std::optional<Dispatch> HitTracker::next_start() {
  if (assumed_) return assumed_->next();
  const std::scoped_lock lock(mutex_);
  if (starts_.empty()) return std::nullopt;
  const Dispatch dispatch = starts_.front();
  starts_.pop_front();
  return dispatch;
}

void HitTracker::model(const Dispatch& dispatch) {
  const BlockTrace& blocks = sequence_.sent();
  const BlockTrace::Prompt& prompt =
      in_trace_order_ ? blocks.rows[dispatch.row]
                      : sequence_.add(trace_.rows[dispatch.row], dispatch.play.prefix_set);
  ids_.push_back(dispatch.id);
  if (dispatch.is_warmup) ++warmup_requests_;
  Hits hits{.ideal = prompt.ideal};
  if (cache_) hits.predicted = cache_->serve(blocks.blocks_of(prompt), prompt.ideal);
  if (prompt.source) hits.source = ids_[*prompt.source];
  if (trace_.is_literal(trace_.rows[dispatch.row])) hits.ideal = hits.predicted = std::nullopt;
  if (shard_.has(dispatch.play.number)) ahead_.emplace(dispatch.id, hits);
}

std::vector<CurvePoint> HitTracker::planned_curve() const {
  return in_trace_order_ ? curve() : std::vector<CurvePoint>();
}

std::vector<CurvePoint> HitTracker::measured_curve() const {
  return in_trace_order_ || shard_.count > 1 ? std::vector<CurvePoint>() : curve();
}

std::vector<CurvePoint> HitTracker::curve() const {
  const BlockTrace& blocks = sequence_.sent();
  if (std::ranges::any_of(trace_.rows, [&](const Row& row) { return trace_.is_literal(row); }))
    return {};
  return LruCurve(blocks, warmup_requests_).at(round_capacities(blocks));
}

}  // namespace replay
