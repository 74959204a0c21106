#include "schedule/assumed_order.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace replay {

AssumedOrder::AssumedOrder(const Trace& trace, const Pacing& pacing, uint32_t shards)
    : trace_(trace), pacing_(pacing) {
  if (pacing.timing == Timing::timestamps) return;
  pacing_.grace_period = longest_time;
  pacing_.spreads_users = false;
  if (pacing.lanes) {
    lanes_ = std::make_unique<Lanes>(trace, pacing_);
    begin_lanes(true);
    return;
  }
  if (pacing.is_closed_loop()) {
    pacing_.duration.reset();  // How far the real run gets depends on the server.
    pacing_.concurrency = static_cast<uint32_t>(
        std::min<uint64_t>(uint64_t{pacing.concurrency.value_or(1)} * shards, limits::rows));
  } else {
    pacing_.concurrency.reset();
  }
  const Nanos latency = pacing.is_closed_loop() ? 1s : 0s;
  scheduler_ = std::make_unique<Scheduler>(trace, pacing_);
  run_.emplace(*scheduler_, [latency](const Dispatch& /*dispatch*/) { return latency; });
}

void AssumedOrder::begin_lanes(bool is_warmup) {
  is_warmup_ = is_warmup;
  scheduler_ = std::make_unique<Scheduler>(
      trace_, pacing_, SchedulerOptions{.drains = is_warmup, .lanes = lanes_.get()});
  run_.emplace(*scheduler_, [this](const Dispatch& dispatch) {
    const AgentTurn& turn = trace_.turn_of(trace_.rows[dispatch.row]);
    return std::max<Nanos>(turn.end - turn.start, 1ms);
  });
}

std::optional<Dispatch> AssumedOrder::next() {
  if (run_ && is_warmup_) {
    if (auto dispatch = run_->next()) return dispatch;
    begin_lanes(false);
  }
  if (run_) return run_->next();
  if (next_row_ == trace_.rows.size()) return std::nullopt;
  const Row& row = trace_.rows[next_row_];
  const Nanos due = at_speed(row.time, pacing_.speed);
  if (pacing_.is_over_at(due)) return std::nullopt;
  return Dispatch{.id = row.index,
                  .row = static_cast<uint32_t>(next_row_++),
                  .play = {.number = row.conversation,
                           .conversation = row.conversation,
                           .prefix_set = pacing_.prefix_set_of(row.conversation, 0)},
                  .due = due};
}

}  // namespace replay
