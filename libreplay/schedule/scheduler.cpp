#include "schedule/scheduler.hpp"

#include <algorithm>

namespace replay {
namespace {

void raise_to(std::atomic<Nanos>& latest, Nanos time) {
  for (Nanos seen = latest; seen < time && !latest.compare_exchange_weak(seen, time);) {
  }
}

}  // namespace

Scheduler::Scheduler(const Trace& trace, const Pacing& pacing, SchedulerOptions options)
    : trace_(trace),
      pacing_(pacing),
      options_(options),
      conversations_(trace),
      planned_(select_rows(trace, pacing, options.shard)),
      later_plays_(conversations_, pacing_),
      free_slots_(pacing.ramp ? 1 : pacing.concurrency.value_or(1)),
      due_(trace) {
  if (!trace.edges.empty()) edges_into_.resize(trace.rows.size());
  for (const Edge& edge : trace.edges) ++edges_into_[edge.to];
  for (uint32_t thread = 0; thread < options.threads; ++thread)
    cursors_.push_back({.plays = {conversations_, pacing_}, .next_slot = thread + uint64_t{1}});
  plan();
}

/// Counts what is due whatever the server does.
void Scheduler::plan() {
  if (pacing_.is_closed_loop()) {
    for (; timed_plays_ < free_slots_; ++timed_plays_) {
      const auto play = later_plays_.next_of(options_.shard);
      if (!play) break;
      count_begun(*play, 0ns);
    }
  } else {
    for_each_planned_row(conversations_, pacing_, [&](const PlannedRow& planned) {
      if (!planned.is_exact) return;
      due_.note_due(planned.earliest);
      if (!options_.shard.has(planned.play.number)) return;
      due_.add(planned.row);
      if (planned.row.turn == 0) ++timed_plays_;
    });
  }
  on_the_clock_ = timed_plays_;
  for (uint64_t slot = 1; opening_time(slot); ++slot) ++on_the_clock_;
}

std::optional<Dispatch> Scheduler::next_timed(uint32_t thread) {
  Cursor& cursor = cursors_[thread];
  while (!cursor.next_play && cursor.plays_seen < timed_plays_) {
    const auto play = cursor.plays.next_of(options_.shard);
    if (cursor.plays_seen++ % options_.threads == thread) cursor.next_play = play;
  }
  const auto opening = opening_time(cursor.next_slot);
  if (opening && (!cursor.next_play || *opening <= cursor.next_play->begin)) {
    cursor.next_slot += options_.threads;
    return Dispatch{.due = *opening};
  }
  const auto play = std::exchange(cursor.next_play, std::nullopt);
  return play ? std::optional(first_turn(*play)) : std::nullopt;
}

bool Scheduler::admit(Dispatch& dispatch, Nanos now) {
  raise_to(last_activity_, now);
  --on_the_clock_;
  if (is_closed()) return false;
  if (dispatch.has_slot || !pacing_.concurrency) return true;

  const std::scoped_lock lock(mutex_);
  if (dispatch.opens_slot()) {
    const auto next = fill_free_slot(dispatch.due);
    if (next) dispatch = *next;
    return next.has_value();
  }
  if (free_slots_ == 0 || !waiters_.empty()) {
    waiters_.push_back({dispatch, now});
    return false;
  }
  --free_slots_;
  dispatch.has_slot = true;
  return true;
}

void Scheduler::started(const Dispatch& dispatch, Nanos now, std::vector<Dispatch>& released) {
  raise_to(last_send_, now);
  raise_to(last_activity_, now);
  ++sent_;
  if (dispatch.play.turns == 1) return;
  const std::scoped_lock lock(mutex_);
  release(dispatch, Edge::After::start, now, released);
}

void Scheduler::finished(const Dispatch& dispatch, Nanos now, std::vector<Dispatch>& released) {
  raise_to(last_activity_, now);
  if (is_closed() || (dispatch.play.turns == 1 && !pacing_.concurrency)) return;

  const std::scoped_lock lock(mutex_);
  // A conversation that the duration cuts short keeps its slot. Otherwise the run would end in a
  // flood of first turns.
  bool frees_slot = pacing_.concurrency.has_value();
  if (counts_conversations() && dispatch.play.turns > 1) {
    frees_slot = ++turns_finished_[dispatch.play.number] == dispatch.play.turns;
    if (frees_slot) turns_finished_.erase(dispatch.play.number);
  }
  if (const auto next = frees_slot ? fill_free_slot(now) : std::nullopt) {
    ++on_the_clock_;
    released.push_back(*next);
  }
  release(dispatch, Edge::After::end, now, released);
}

void Scheduler::release(const Dispatch& from, Edge::After after, Nanos now,
                        std::vector<Dispatch>& released) {
  for (const Edge& edge : std::ranges::equal_range(trace_.edges, from.row, {}, &Edge::from)) {
    const Row& row = trace_.rows[edge.to];
    if (edge.after != after || row.turn >= from.play.turns) continue;
    const bool timed = row.timed && pacing_.uses_timestamps();
    Nanos ready = timed ? now : std::min(now + at_speed(edge.delay, pacing_.speed), longest_time);
    if (edges_into_[edge.to] > 1) {
      const auto join = joins_.try_emplace({from.play.number, edge.to}).first;
      ready = join->second.ready = std::max(join->second.ready, ready);
      if (++join->second.edges_met < edges_into_[edge.to]) continue;
      joins_.erase(join);
    }

    const Nanos due = timed ? conversations_.time_of(row, from.play, pacing_) : ready;
    const Dispatch next{.id = conversations_.id_of(row, from.play),
                        .row = edge.to,
                        .play = from.play,
                        .due = due,
                        .dependency_wait = std::max(ready - due, 0ns),
                        .has_slot = counts_conversations()};
    if (pacing_.is_over_at(next.send_time())) continue;
    if (!timed) {
      due_.add(row);
      due_.note_due(due);
    }
    ++on_the_clock_;
    released.push_back(next);
  }
}

/// Gives the slot to the next conversation of a closed loop, or to the row that has waited longest.
std::optional<Dispatch> Scheduler::fill_free_slot(Nanos now) {
  if (pacing_.is_closed_loop()) {
    const auto play = pacing_.is_over_at(now) ? std::nullopt : later_plays_.next_of(options_.shard);
    if (!play) return std::nullopt;
    count_begun(*play, now);
    Dispatch next = first_turn(*play);
    next.due = now;
    return next;
  }
  if (waiters_.empty() || pacing_.is_over_at(now)) {
    ++free_slots_;
    return std::nullopt;
  }
  Dispatch next = waiters_.front().dispatch;
  next.cap_wait = std::max(now - waiters_.front().since, 0ns);
  next.has_slot = true;
  waiters_.pop_front();
  return next;
}

void Scheduler::count_begun(const Play& play, Nanos due) {
  due_.add(trace_.rows[conversations_.rows_of(play.conversation).front()]);
  due_.note_due(due);
  rows_begun_ += play.turns;
}

Dispatch Scheduler::first_turn(const Play& play) const {
  const uint32_t row = conversations_.rows_of(play.conversation).front();
  return {.id = conversations_.id_of(trace_.rows[row], play),
          .row = row,
          .play = play,
          .due = play.begin,
          .has_slot = pacing_.is_closed_loop()};
}

std::optional<Nanos> Scheduler::opening_time(uint64_t slot) const {
  const uint32_t slots = pacing_.concurrency.value_or(0);
  if (!pacing_.ramp || slot >= slots) return std::nullopt;
  const Nanos time = scaled(*pacing_.ramp, static_cast<double>(slot) / (slots - 1));
  return pacing_.is_over_at(time) ? std::nullopt : std::optional(time);
}

bool Scheduler::counts_conversations() const {
  return pacing_.concurrency &&
         (pacing_.is_closed_loop() || pacing_.cap_unit == CapUnit::conversations);
}

void Scheduler::heard(Nanos time) { raise_to(last_activity_, time); }

bool Scheduler::has_sent_all() const {
  return is_closed() || (!pacing_.is_endless() && sent_ == planned_.rows);
}

bool Scheduler::waits_out_grace() const {
  return !options_.drains && (pacing_.duration || has_sent_all());
}

Nanos Scheduler::longest_silence() const {
  // A grace period of 0 is meant for the last replies, and would here end a run at its first one.
  const bool is_telling = options_.hears_tokens && pacing_.grace_period > 0ns;
  return std::max<Nanos>(pacing_.grace_period, is_telling ? 1s : default_grace_period);
}

Nanos Scheduler::deadline() const {
  if (waits_out_grace()) return pacing_.duration.value_or(last_send_) + pacing_.grace_period;
  if (on_the_clock_ > 0 && !has_sent_all()) return Nanos::max();
  return last_activity_.load() + longest_silence();
}

Closing Scheduler::check_deadline(Nanos now) {
  if (!is_closed() && now >= deadline()) {
    Closing open = Closing::none;
    closing_.compare_exchange_strong(open,
                                     waits_out_grace() ? Closing::grace_over : Closing::silence);
  }
  return closing_;
}

void Scheduler::stop() {
  Closing open = Closing::none;
  closing_.compare_exchange_strong(open, Closing::stopped);
}

size_t Scheduler::waiting() const {
  const std::scoped_lock lock(mutex_);
  return waiters_.size();
}

size_t Scheduler::room() const {
  if (!pacing_.concurrency || pacing_.is_closed_loop()) return SIZE_MAX;
  const std::scoped_lock lock(mutex_);
  return free_slots_;
}

Accounts Scheduler::accounts() const {
  const std::scoped_lock lock(mutex_);
  Accounts accounts{.due = due_.selection(pacing_, planned_.cut), .sent = sent_};
  if (pacing_.duration) {
    accounts.never_due = (pacing_.is_endless() ? rows_begun_ : planned_.rows) - accounts.due.rows;
    if (accounts.never_due > 0) accounts.due = due_.selection(pacing_, true);
  } else if (!pacing_.is_endless()) {
    // With no duration every row was to be sent, so one that the run did not get to counts as lost.
    const Nanos last_due = accounts.due.last_due;
    accounts.due = planned_;
    accounts.due.last_due = accounts.due.duration = last_due;
    accounts.due.times_known = true;
  }
  return accounts;
}

}  // namespace replay
