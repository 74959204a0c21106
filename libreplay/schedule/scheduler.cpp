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
      lanes_(options.lanes),
      later_plays_(conversations_, pacing_),
      free_slots_(pacing.ramp ? 1 : pacing.concurrency.value_or(1)),
      due_(trace) {
  for (uint32_t thread = 0; thread < options.threads; ++thread)
    cursors_.push_back({.plays = {conversations_, pacing_}, .next_slot = thread + uint64_t{1}});
  if (lanes_ != nullptr) {
    begin_lanes();
  } else {
    plan();
  }
}

void Scheduler::begin_lanes() {
  std::vector<Dispatch> first;
  tell_lanes(0ns, first, [&] {
    if (options_.drains) {
      lanes_->begin_warmup(first);
    } else {
      lanes_->begin_measuring(first);
    }
  });
  std::ranges::stable_sort(first, {}, &Dispatch::due);
  for (const Dispatch& dispatch : first)
    cursors_[thread_of(dispatch).value_or(0)].of_lanes.push_back(dispatch);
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
  if (!cursor.of_lanes.empty()) {
    const Dispatch next = cursor.of_lanes.front();
    cursor.of_lanes.pop_front();
    return next;
  }
  while (!cursor.next_play && cursor.plays_seen < timed_plays_) {
    const auto play = cursor.plays.next_of(options_.shard);
    if (cursor.plays_seen++ % options_.threads == thread) cursor.next_play = play;
  }
  const auto opening = opening_time(cursor.next_slot);
  if (opening && (!cursor.next_play || *opening <= cursor.next_play->begin)) {
    cursor.next_slot += options_.threads;
    return Dispatch{.due = *opening};
  }
  auto play = std::exchange(cursor.next_play, std::nullopt);
  if (play) play->is_users_first = true;
  return play ? std::optional(first_turn(*play)) : std::nullopt;
}

bool Scheduler::admit(Dispatch& dispatch, Nanos now) {
  raise_to(last_activity_, now);
  if (lanes_ == nullptr) --on_the_clock_;
  if (is_closed()) return false;
  if (dispatch.has_slot || !pacing_.concurrency) return true;

  const std::scoped_lock lock(mutex_);
  if (dispatch.opens_slot()) {
    if (dispatch.ends_pause && paused_users_ == 0) return false;  // The pause was cut short.
    if (dispatch.ends_pause) --paused_users_;
    auto next = fill_free_slot(dispatch.due);
    if (!next) return false;
    next->play.begin = dispatch.due;
    next->play.is_users_first = !dispatch.ends_pause;
    next->was_spread = dispatch.was_spread;
    dispatch = *next;
    return true;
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
  if (dispatch.play.turns == 1 && lanes_ == nullptr) return;
  const std::scoped_lock lock(mutex_);
  if (lanes_ != nullptr) {
    tell_lanes(now, released, [&] { lanes_->started(dispatch, now, released); });
    return;
  }
  open_plays_.try_emplace(dispatch.play.number, conversations_, dispatch.play)
      .first->second.started(dispatch.row, now, delays(), ready_);
  release(dispatch.play, released);
}

void Scheduler::finished(const Dispatch& dispatch, Nanos now, std::vector<Dispatch>& released,
                         bool overflowed) {
  raise_to(last_activity_, now);
  if (lanes_ != nullptr) {
    const std::scoped_lock lock(mutex_);
    tell_lanes(now, released, [&] { lanes_->finished(dispatch, now, overflowed, released); });
    return;
  }
  if (is_closed() || (dispatch.play.turns == 1 && !pacing_.concurrency)) return;
  const std::scoped_lock lock(mutex_);
  // A conversation that the duration cuts short keeps its slot. Otherwise the run would end in a
  // flood of first turns.
  bool frees_slot = pacing_.concurrency.has_value();
  if (const auto open = open_plays_.find(dispatch.play.number); open != open_plays_.end()) {
    OpenPlay& play = open->second;
    if (overflowed && trace_.rows[dispatch.row].is_agent_turn()) play.end_stream_at(dispatch.row);
    play.finished(dispatch.row, now, delays(), ready_);
    if (counts_conversations()) frees_slot = play.is_over();
    if (play.is_over()) open_plays_.erase(open);
  }
  if (frees_slot) free_slot(dispatch, now, released);
  release(dispatch.play, released);
}

void Scheduler::wake(const Dispatch& alarm, Nanos now, std::vector<Dispatch>& released) {
  if (has_sent_all()) return;  // The driver may not have waited for its time.
  const std::scoped_lock lock(mutex_);
  tell_lanes(std::max(now, alarm.due), released, [&] { lanes_->wake(alarm.due, now, released); });
}

void Scheduler::tell_lanes(Nanos now, std::vector<Dispatch>& released,
                           const std::function<void()>& tell) {
  const size_t first = released.size();
  if (is_closed()) lanes_->stop();
  tell();
  for (const Dispatch& dispatch : std::span(released).subspan(first)) {
    if (dispatch.is_alarm) continue;
    due_.add(trace_.rows[dispatch.row]);
    due_.note_due(dispatch.due);
  }
  lanes_time_ = std::max(lanes_time_, now);
  on_the_clock_ = lanes_->waiting();
  skipped_ = lanes_->skipped();
  lanes_are_done_ = lanes_->has_sent_all();
}

OpenPlay::Delay Scheduler::delays() const {
  return [this](const Edge& edge) {
    const bool is_timed = trace_.rows[edge.to].timed && pacing_.uses_timestamps();
    return is_timed ? 0ns : at_speed(edge.delay, pacing_.speed);
  };
}

void Scheduler::release(const Play& play, std::vector<Dispatch>& released) {
  for (const auto& [place, time, is_skipped] : ready_) {
    const Row& row = trace_.rows[place];
    const Nanos earliest = conversations_.time_of(row, play, pacing_);
    if (is_skipped) {
      if (!pacing_.is_over_at(earliest)) ++skipped_;
      continue;
    }
    const bool timed = row.timed && pacing_.uses_timestamps();
    const Nanos ready = std::min(time, longest_time);
    const Nanos due = timed ? earliest : ready;
    const Dispatch next{.id = conversations_.id_of(row, play),
                        .row = place,
                        .play = play,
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
  ready_.clear();
}

Nanos Scheduler::cycle_of(const Dispatch& last_turn, Nanos now) {
  const Nanos length = now - last_turn.play.begin;
  // Conversations that end together are in step as a whole. Others can be so only turn by turn.
  if (length - std::exchange(last_first_length_, length) < length / 10) return length;
  return std::max(now - last_turn.send_time(), length / last_turn.play.turns);
}

/// Users who began together, with replies of one length, would stay in step for ever, and their
/// prompts would always queue behind each other. Real users are spread over a reply's length. That
/// is known only once a conversation has ended, so they pause then.
void Scheduler::free_slot(const Dispatch& ended, Nanos now, std::vector<Dispatch>& released) {
  if (pacing_.spreads_users && ended.play.is_users_first) {
    const Nanos cycle = cycle_of(ended, now);
    const Nanos time = last_spread_ ? *last_spread_ + (cycle / pacing_.slots()) : now;
    if (time > now && !pacing_.is_over_at(time)) {
      ++paused_users_;
      return pause_user(cycle, now, released);
    }
    last_spread_ = std::max(last_spread_.value_or(now), now);
  } else if (const Nanos cycle = now - ended.send_time();
             paused_users_ > 0 && ended.play.turns == 1 && cycle < spread_cycle_ / 4) {
    // The first replies were slow, as a cold server's are, so the pauses are far too long.
    last_spread_ = now;
    for (uint32_t user = 0; user < paused_users_; ++user) pause_user(cycle, now, released);
  }
  if (const auto next = fill_free_slot(now)) {
    ++on_the_clock_;
    released.push_back(*next);
  }
}

void Scheduler::pause_user(Nanos cycle, Nanos now, std::vector<Dispatch>& released) {
  const Nanos time = last_spread_.value_or(now) + (cycle / pacing_.slots());
  last_spread_ = time;
  spread_cycle_ = cycle;
  ++on_the_clock_;
  released.push_back({.due = time, .ends_pause = true, .was_spread = time - now >= cycle / 4});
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
  return is_closed() || lanes_are_done_ ||
         (!pacing_.is_endless() && sent_ + skipped_ == planned_.rows);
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

std::optional<uint32_t> Scheduler::thread_of(const Dispatch& dispatch) const {
  if (!dispatch.play.lane) return std::nullopt;
  return *dispatch.play.lane / options_.shard.count % options_.threads;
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
  Accounts accounts{
      .due = due_.selection(pacing_, planned_.cut), .sent = sent_, .skipped = skipped_};
  if (lanes_ != nullptr) {
    RowTally due = due_;
    if (closing_ == Closing::silence)
      lanes_->for_each_row_left([&](const Row& row) { due.add(row); });
    accounts.due = due.selection(pacing_, pacing_.is_over_at(lanes_time_));
    return accounts;
  }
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
