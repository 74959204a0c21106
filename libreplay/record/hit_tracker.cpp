#include "record/hit_tracker.hpp"

#include <algorithm>

namespace replay {
namespace {

/// Whether the very same prompt may be sent twice, so that all of it can hit.
Tails tails_for(const Pacing& pacing) {
  return pacing.prefixes == Prefixes::shared ? Tails::counted : Tails::left_out;
}

}  // namespace

HitTracker::HitTracker(const Trace& trace, const Pacing& pacing, const CacheOptions& cache,
                       Shard shard)
    : trace_(trace),
      shard_(shard),
      prompts_(chain_blocks(trace, rows_in_reach(trace, pacing), tails_for(pacing))) {
  if (order_is_certain(trace, pacing) || shard.count > 1)
    assumed_.emplace(trace, pacing, shard.count);
  in_trace_order_ = assumed_ && pacing.timing == Timing::timestamps;
  if (!cache.tiers.empty()) cache_.emplace(cache, trace.block_size);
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
  const BlockTrace& blocks = in_trace_order_ ? prompts_ : sequence_.sent();
  const BlockTrace::Prompt& prompt = in_trace_order_
                                         ? prompts_.rows[dispatch.row]
                                         : sequence_.add(dispatch.row, dispatch.play.prefix_set);
  ids_.push_back(dispatch.id);
  Hits hits{.ideal = prompt.ideal};
  if (cache_) hits.predicted = cache_->serve(blocks.blocks_of(prompt), prompt.ideal);
  if (prompt.source) hits.source = ids_[*prompt.source];
  if (trace_.is_literal(trace_.rows[dispatch.row])) hits.ideal = hits.predicted = std::nullopt;
  if (shard_.has(dispatch.play.number)) ahead_.emplace(dispatch.id, hits);
}

std::vector<CurvePoint> HitTracker::planned_curve() const {
  return in_trace_order_ ? curve_of(prompts_) : std::vector<CurvePoint>();
}

std::vector<CurvePoint> HitTracker::measured_curve() const {
  return in_trace_order_ || shard_.count > 1 ? std::vector<CurvePoint>()
                                             : curve_of(sequence_.sent());
}

std::vector<CurvePoint> HitTracker::curve_of(const BlockTrace& blocks) const {
  if (std::ranges::any_of(trace_.rows, [&](const Row& row) { return trace_.is_literal(row); }))
    return {};
  return LruCurve(blocks).at(round_capacities(blocks));
}

}  // namespace replay
