#include "schedule/lanes.hpp"

#include <algorithm>

#include "schedule/start_point.hpp"

namespace replay {
namespace {

/// The primers keep the gaps that they had before the start point, up to this.
constexpr Nanos longest_primer_lead = 10s;
/// The driver gets this long to open a connection.
constexpr Nanos usual_horizon = 100ms;

/// With no end of its own, a run plays each trace once.
Pacing pacing_of_plays(Pacing pacing, uint32_t trees) {
  if (!pacing.duration && !pacing.max_rows && !pacing.max_conversations)
    pacing.max_conversations = std::max(trees, pacing.slots());
  pacing.loop = true;
  pacing.max_rows.reset();
  return pacing;
}

Pacing pacing_of_shard(Pacing pacing, Shard shard) {
  if (pacing.max_rows) pacing.max_rows = shard.share_of(*pacing.max_rows);
  return pacing;
}

}  // namespace

Lanes::Lanes(const Trace& trace, const Pacing& pacing, Shard shard)
    : trace_(trace),
      options_(pacing.lanes.value_or(LaneOptions())),
      pacing_(pacing_of_shard(pacing, shard)),
      shard_(shard),
      conversations_(trace),
      endless_(pacing_of_plays(pacing, conversations_.size())),
      plays_(conversations_, endless_),
      // No cap can move a turn that is due sooner than the cap itself.
      horizon_(std::min({usual_horizon, options_.idle_cap.value_or(usual_horizon),
                         options_.tree_idle_cap.value_or(usual_horizon)})) {
  for (uint32_t number = shard.index; number < options_.count; number += shard.count) {
    auto play = plays_.next_of(shard);
    if (!play) break;
    play->lane = number;
    place_at_start_point(lanes_.emplace_back(Lane{*play, {conversations_, *play}}));
  }
}

void Lanes::place_at_start_point(Lane& lane) const {
  const std::span<const uint32_t> rows = conversations_.rows_of(lane.play.conversation);
  const Row& first = trace_.rows[rows.front()];
  const Nanos span = trace_.rows[std::ranges::max(rows)].time - first.time;
  const double draw = draw_start_point(
      pacing_.seed.value_or(0), trace_.sessions[first.session].name, lane.play.lane.value_or(0));
  const double share =
      options_.earliest_start + (draw * (options_.latest_start - options_.earliest_start));
  lane.start_point = first.time + std::min(scaled(span, share), span);
  lane.primers = lane.tree.skip_to(lane.start_point);
  if (options_.starts_cold) lane.primers.clear();
}

void Lanes::begin_phase(Phase phase, std::optional<Nanos> end) {
  phase_ = phase;
  end_ = end;
  is_over_ = false;
  lead_ = idle_since_ = 0ns;
  busy_ = unstarted_ = released_ = 0;
  for (Lane& lane : lanes_) {
    lane.timers.clear();
    lane.lead = lane.idle_since = 0ns;
    lane.busy = 0;
  }
}

void Lanes::begin_warmup(Released& released) {
  begin_phase(Phase::primers, std::nullopt);
  const auto lead_of = [&](const Lane& lane, uint32_t row) {
    const Nanos lead = at_speed(lane.start_point - trace_.rows[row].time, pacing_.speed);
    return options_.starts_in_burst ? 0ns : std::min(lead, longest_primer_lead);
  };
  Nanos largest{};
  for (const Lane& lane : lanes_) {
    for (const uint32_t row : lane.primers) largest = std::max(largest, lead_of(lane, row));
  }
  for (Lane& lane : lanes_) {
    for (const uint32_t row : lane.primers) lane.timers.emplace(largest - lead_of(lane, row), row);
    reindex(lane);
  }
  advance(0ns, released);
}

void Lanes::begin_pressure(Nanos now) {
  const auto& duration = options_.warmup_duration;
  begin_phase(Phase::pressure, duration ? std::optional(now + *duration) : std::nullopt);
  for (Lane& lane : lanes_) {
    lane.tree.resume(now, [&](uint32_t /*row*/) { return now; }, ready_);
    set_timers(lane, now);
  }
}

void Lanes::begin_measuring(Released& released) {
  begin_phase(Phase::measured, pacing_.duration);
  alarms_.clear();
  // A stream that the warm-up has ended may have been its tree's last.
  for (Lane& lane : lanes_) {
    lane.tree.resume(0ns, [](uint32_t /*row*/) { return 0ns; }, ready_);
    set_timers(lane, 0ns);
    lane.timers.clear();
  }
  skipped_ = 0;
  Nanos least = longest_time;
  for (const Lane& lane : lanes_) least = std::min(least, least_offset(lane).value_or(least));
  for (Lane& lane : lanes_) {
    const Nanos origin = options_.starts_in_burst ? least_offset(lane).value_or(0ns) : least;
    lane.tree.resume(
        0ns, [&](uint32_t row) { return std::max(offset_of(lane, row) - origin, 0ns); }, ready_);
    set_timers(lane, 0ns);
  }
  advance(0ns, released);
}

std::optional<Nanos> Lanes::least_offset(const Lane& lane) const {
  std::optional<Nanos> least;
  for (const uint32_t row : lane.tree.next_turns()) {
    if (!lane.tree.awaits_join(row))
      least = std::min(least.value_or(longest_time), offset_of(lane, row));
  }
  return least;
}

Nanos Lanes::offset_of(const Lane& lane, uint32_t row) const {
  if (loses_delay(lane, row)) return 0ns;
  return at_speed(std::max(trace_.rows[row].time - lane.start_point, 0ns), pacing_.speed);
}

void Lanes::wake(Nanos alarm, Nanos now, Released& released) {
  alarms_.extract(alarm);
  advance(std::max(now, alarm), released);
}

void Lanes::started(const Dispatch& dispatch, Nanos now, Released& released) {
  --unstarted_;
  if (phase_ == Phase::primers) return;
  Lane& lane = lane_of(dispatch);
  lane.tree.started(dispatch.row, clock_of(lane, now), delays(lane), ready_);
  fix_spawn_times(lane, now);
  set_timers(lane, now);
  advance(now, released);
}

void Lanes::finished(const Dispatch& dispatch, Nanos now, bool ends_stream, Released& released) {
  Lane& lane = lane_of(dispatch);
  --busy_;
  --lane.busy;
  // Replies that end close together may be told of in either order.
  idle_since_ = std::max(idle_since_, now);
  lane.idle_since = std::max(lane.idle_since, now);
  if (ends_stream) lane.tree.end_stream_at(dispatch.row);
  if (phase_ != Phase::primers)
    lane.tree.finished(dispatch.row, clock_of(lane, now), delays(lane), ready_);
  fix_spawn_times(lane, now);
  set_timers(lane, now);
  advance(now, released);
}

void Lanes::for_each_row_left(const std::function<void(const Row&)>& visit) const {
  uint64_t left = pacing_.max_rows.value_or(UINT64_MAX) - released_;
  const auto visit_tree = [&](const Play& play, const OpenPlay& tree) {
    for (const uint32_t row : conversations_.rows_of(play.conversation).first(play.turns)) {
      if (left == 0 || tree.has_begun(row)) continue;
      visit(trace_.rows[row]);
      --left;
    }
  };
  for (const Lane& lane : lanes_) visit_tree(lane.play, lane.tree);
  Plays later = plays_;
  while (const auto play = left > 0 ? later.next_of(shard_) : std::nullopt)
    visit_tree(*play, {conversations_, *play});
}

OpenPlay::Delay Lanes::delays(const Lane& lane) const {
  return [this, &lane](const Edge& edge) {
    return phase_ == Phase::measured && !loses_delay(lane, edge.to)
               ? at_speed(edge.delay, pacing_.speed)
               : 0ns;
  };
}

void Lanes::fix_spawn_times(const Lane& lane, Nanos now) {
  if (!options_.as_aiperf_0_12 || phase_ != Phase::measured) return;
  std::erase_if(ready_, [&](const OpenPlay::Ready& ready) {
    const Nanos wait = ready.time - clock_of(lane, now);
    if (ready.is_skipped || wait <= 0ns || trace_.turn_of(trace_.rows[ready.row]).turn > 0)
      return false;
    fixed_timers_.emplace(now + wait, number_of(lane), ready.row);
    return true;
  });
}

void Lanes::set_timers(Lane& lane, Nanos now) {
  for (const OpenPlay::Ready& ready : ready_) {
    if (ready.is_skipped) {
      ++skipped_;
    } else {
      lane.timers.emplace(ready.time, ready.row);
    }
  }
  ready_.clear();
  if (auto play = lane.tree.is_over() ? plays_.next_of(shard_) : std::nullopt) {
    const uint32_t first = conversations_.rows_of(play->conversation).front();
    play->lane = lane.play.lane;
    lane.play = *play;
    lane.tree = {conversations_, *play};
    lane.start_point = trace_.rows[first].time;
    lane.lead = 0ns;
    lane.timers.emplace(clock_of(lane, now), first);
  }
  reindex(lane);
}

void Lanes::reindex(Lane& lane) {
  const uint32_t number = number_of(lane);
  const auto replace = [&](Timers& timers, std::optional<Nanos>& entry, bool has_one, auto time) {
    if (entry) timers.erase({*entry, number});
    entry = has_one ? std::optional(time()) : std::nullopt;
    if (entry) timers.emplace(*entry, number);
  };
  const bool has_had_enough = phase_ == Phase::pressure && !options_.warmup_duration &&
                              lane.warmup_requests == options_.warmup_requests;
  const bool may_send = !lane.timers.empty() && !has_had_enough;
  replace(first_timers_, lane.first_timer, may_send,
          [&] { return lane.timers.begin()->first - lane.lead; });
  replace(idle_limits_, lane.idle_limit,
          may_send && lane.busy == 0 && phase_ == Phase::measured && options_.tree_idle_cap,
          [&] { return lane.idle_since + options_.tree_idle_cap.value_or(0ns); });
}

void Lanes::advance(Nanos now, Released& released) {
  const auto is_drained = [&] {
    return busy_ == 0 && first_timers_.empty() && fixed_timers_.empty();
  };
  if (!is_over_ && phase_ == Phase::primers && is_drained()) begin_pressure(now);
  if (is_over_) return;
  if (phase_ != Phase::pressure) apply_idle_caps(now);
  const auto has_enough = [&] {
    return phase_ == Phase::measured && released_ == pacing_.max_rows;
  };
  while (!first_timers_.empty() && !has_enough()) {
    const auto [time, number] = *first_timers_.begin();
    const Nanos due = time - lead_;
    if (due > now + horizon_ || due >= end_.value_or(Nanos::max())) break;
    Lane& lane = lanes_[number];
    release(lane, lane.timers.extract(lane.timers.begin()).value().second, due, released);
  }
  while (!fixed_timers_.empty() && !has_enough()) {
    const auto [due, number, row] = *fixed_timers_.begin();
    if (due > now || due >= end_.value_or(Nanos::max())) break;
    fixed_timers_.erase(fixed_timers_.begin());
    release(lanes_[number], row, due, released);
  }
  is_over_ = is_drained() || has_enough() || now >= end_.value_or(Nanos::max());
  if (!is_over_) set_alarm(now, released);
}

/// A turn that a join or a barrier holds has no timer yet, so the caps pass over it. Its own delay
/// runs on the clocks that they move.
void Lanes::apply_idle_caps(Nanos now) {
  if (busy_ == 0 && options_.idle_cap && !first_timers_.empty())
    lead_ = std::max(lead_, first_timers_.begin()->first - (idle_since_ + *options_.idle_cap));
  while (!idle_limits_.empty() && idle_limits_.begin()->first <= now + horizon_) {
    const auto [limit, number] = *idle_limits_.begin();
    Lane& lane = lanes_[number];
    lane.lead = std::max(lane.lead, lane.timers.begin()->first - lead_ - limit);
    reindex(lane);
    idle_limits_.erase({limit, number});
  }
}

void Lanes::release(Lane& lane, uint32_t row, Nanos due, Released& released) {
  released.push_back({.id = conversations_.id_of(trace_.rows[row], lane.play),
                      .row = row,
                      .play = lane.play,
                      .due = due,
                      .has_slot = true,
                      .is_warmup = phase_ != Phase::measured});
  if (phase_ == Phase::pressure) ++lane.warmup_requests;
  ++lane.busy;
  ++busy_;
  ++unstarted_;
  ++released_;
  reindex(lane);
}

void Lanes::set_alarm(Nanos now, Released& released) {
  Nanos alarm = end_.value_or(Nanos::max());
  const auto wake_before = [&](Nanos time) {
    if (time - horizon_ > now) alarm = std::min(alarm, time - horizon_);
  };
  if (!first_timers_.empty()) wake_before(first_timers_.begin()->first - lead_);
  if (!idle_limits_.empty()) wake_before(idle_limits_.begin()->first);
  if (!fixed_timers_.empty()) wake_before(std::get<Nanos>(*fixed_timers_.begin()) + horizon_);
  if (alarm >= (alarms_.empty() ? Nanos::max() : *alarms_.begin())) return;
  alarms_.insert(alarm);
  released.push_back({.due = alarm, .is_alarm = true});
}

}  // namespace replay
