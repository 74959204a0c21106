#include "dispatch/worker.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "base/limits.hpp"
#include "base/system.hpp"
#include "dispatch/measure.hpp"
#include "dispatch/request.hpp"
#include "dispatch/schedule.hpp"

namespace replay {
namespace {

/// A row's request is built, and a connection opened for it, from twice this to this long ahead.
constexpr Nanos lead = 100ms;
/// Bounds on what is built ahead, for traces with huge bursts.
constexpr size_t most_ready_rows = 8192;
constexpr size_t most_ready_bytes = 32 * limits::mebibyte;
/// Preparing a long prompt takes about this long, so none is begun closer to a due time.
constexpr Nanos quiet_before_due = 500us;
/// Rows sent before reads get a turn. A client that is behind and only sends finds no connection
/// free, opens one for each row, and falls behind for good.
constexpr int rows_per_turn = 8;
/// Waking from sleep takes some 40 us, so a send after a lull is awaited awake from this long
/// before.
constexpr Nanos wake_early = 100us;
constexpr Nanos lull = 2ms;
/// Waking for each event costs more than reading it. So when events come thick, the loop naps and
/// then reads all that has come: the kernel has their arrival times.
constexpr Nanos nap = 300us;

}  // namespace

Worker::Worker(Shared& shared, size_t first, size_t stride)
    : shared_(shared), job_(shared.job), next_(first), stride_(stride) {
  for (const Target& target : job_.targets) pools_.emplace_back(context_.get_executor(), target);
}

void Worker::prime() {
  for (bool more = true; more; context_.restart()) {
    more = prepare_ahead(0ns) || open_ahead();
    context_.poll();
  }
  const auto deadline = Clock::now() + 1s;
  while (std::ranges::any_of(pools_, &Pool::is_opening) && Clock::now() < deadline) {
    context_.run_one_until(deadline);
  }
  context_.restart();
}

void Worker::run() {
  sharpen_timers();
  monitor_ = {};
  spawn(context_.get_executor(), play());
  spawn(context_.get_executor(), supervise());
  while (context_.run_one() > 0) {
    if (!monitor_.is_crowded()) continue;
    context_.poll();
    const Nanos to_next_send = ready_.empty() ? nap : ready_.front().due - elapsed();
    std::this_thread::sleep_for(std::min(nap, to_next_send));
  }
}

Task<> Worker::play() {
  while (!shared_.stopping && (!ready_.empty() || next_ < shared_.scheduled)) {
    const Nanos now = elapsed();
    const Nanos next_send = ready_.empty() ? Nanos::max() : ready_.front().due;
    const Nanos next_unprepared = due_of_next_to_prepare();
    // Where rows come too thick to leave a quiet moment, they must be prepared all the same.
    const bool keep_quiet = next_send < now + quiet_before_due && next_unprepared > now + lead / 2;
    if (next_send <= now) {
      send_what_is_due(now);
    } else if (keep_quiet || !(prepare_ahead(now) || open_ahead())) {
      const bool after_lull = !monitor_.is_crowded() && next_send > last_send_ + lull;
      const Nanos get_up = after_lull ? next_send - wake_early : next_send;
      const Nanos wake = keep_quiet ? get_up : std::min(get_up, next_unprepared - lead);
      if (wake > now) {
        co_await sleep_until(schedule_timer_, shared_.anchor.steady + wake);
        continue;
      }
    }
    co_await yield(context_.get_executor());
  }
  playing_ = false;
  ready_.clear();
  tick_timer_.cancel();
}

void Worker::send_what_is_due(Nanos now) {
  for (int sent = 0; sent < rows_per_turn && !ready_.empty() && ready_.front().due <= now; ++sent) {
    const bool must_connect = pool_of(ready_.front().row).is_empty();
    // One such row a turn: a reply that is waiting may free a connection.
    if (send_next() && must_connect) return;
  }
}

void Worker::send_between_reads(Clock::time_point now) {
  if (ready_.empty() || shared_.anchor.steady + ready_.front().due > now) return;
  if (!shared_.stopping && !pool_of(ready_.front().row).is_empty()) send_next();
}

bool Worker::send_next() {
  Prepared next = std::move(ready_.front());
  ready_.pop_front();
  ready_bytes_ -= next.request.size();
  last_send_ = elapsed();
  if (!shared_.cap.enter(next.row, last_send_)) return false;
  ++tasks_;
  spawn(context_.get_executor(), serve(std::move(next)));
  return true;
}

Nanos Worker::due_of_next_to_prepare() const {
  const bool has_room = ready_.size() < most_ready_rows && ready_bytes_ < most_ready_bytes;
  if (!has_room || next_ >= shared_.scheduled) return Nanos::max();
  return due_time(job_.trace.rows[job_.first_turns[next_]], job_.info.pacing);
}

bool Worker::prepare_ahead(Nanos now) {
  const size_t bytes_before = ready_bytes_;
  for (int count = 0; count < rows_per_turn && due_of_next_to_prepare() < now + 2 * lead &&
                      ready_bytes_ - bytes_before < 16 * limits::kibibyte;
       ++count) {
    ready_bytes_ += ready_.emplace_back(prepare(job_.first_turns[next_])).request.size();
    next_ += stride_;
  }
  return ready_bytes_ > bytes_before;
}

bool Worker::open_ahead() {
  if (ready_.empty()) return false;
  // Enough for the next burst and some more. Under a steady load, replies free the rest in time.
  const auto burst =
      std::ranges::upper_bound(ready_, ready_.front().due + 20ms, {}, &Prepared::due);
  const size_t wanted = std::min(
      {static_cast<size_t>(burst - ready_.begin()) + 64, ready_.size(), shared_.cap.free_places()});
  bool opened = false;
  for (Pool& pool : pools_)
    opened |= pool.grow_towards((wanted + pools_.size() - 1) / pools_.size());
  return opened;
}

Worker::Prepared Worker::prepare(size_t row) const {
  const Row& request = job_.trace.rows[row];
  const RunInfo& info = job_.info;
  const Conversation& conversation = shared_.conversations[request.turn > 0 ? request.session : 0];
  return {row, request.turn > 0 ? conversation.due : due_time(request, info.pacing),
          completion_request(job_.targets[target_of(row)], info.body,
                             body_of(job_, shared_.bodies, request, conversation),
                             request_id(info.id, request.index),
                             correlation_id(info.id, request.conversation)),
          conversation.turn_wait};
}

Task<> Worker::serve(Prepared prepared) {
  while (true) {
    const Row& request = job_.trace.rows[prepared.row];
    const auto exchange = in_flight_.emplace(
        in_flight_.end(), [this](Clock::time_point now) { send_between_reads(now); });
    if (request.next_turn != Row::none && job_.trace.appends(request)) exchange->keep_text();
    shared_.last_start = elapsed();
    ++shared_.tally.started;
    Exchange::Result result =
        co_await exchange->run(pool_of(prepared.row), std::move(prepared.request), monitor_);
    const Nanos start = exchange->start() - shared_.anchor.steady;
    const Nanos end = start + result.reply.end;
    in_flight_.erase(exchange);

    const Sequel sequel = conclude(prepared, start, std::move(result));
    std::optional<Prepared> next;
    if (sequel != Sequel::none &&
        (shared_.pacing.closed_loop || shared_.pacing.caps_conversations)) {
      // One that is cut keeps its place too, or the run would end in a flood of first turns.
      if (sequel == Sequel::next_turn) next = co_await await_turn(request.next_turn);
    } else {
      next = pass_place_on(end);
      if (sequel == Sequel::next_turn) {
        ++tasks_;
        spawn(context_.get_executor(), follow(request.next_turn));
      }
    }
    if (!next) break;
    prepared = std::move(*next);
  }
  end_task();
}

Sequel Worker::conclude(const Prepared& sent, Nanos start, Exchange::Result result) {
  const Row& request = job_.trace.rows[sent.row];
  const Sequel sequel = request.session == 0 ? Sequel::none
                                             : advance(job_, shared_.bodies, request, result.reply,
                                                       start + result.reply.end,
                                                       shared_.conversations[request.session]);
  deliver(sent, start, std::move(result));
  return sequel;
}

std::optional<Worker::Prepared> Worker::pass_place_on(Nanos freed) {
  if (shared_.stopping) return std::nullopt;
  const Nanos now = elapsed();
  if (shared_.pacing.closed_loop) {
    const size_t next = shared_.next_unscheduled++;
    if (next >= job_.first_turns.size() || now >= shared_.pacing.duration.value_or(Nanos::max()))
      return std::nullopt;
    Prepared prepared = prepare(job_.first_turns[next]);
    prepared.due = freed;
    return prepared;
  }
  const auto waiter = shared_.cap.leave(now);
  if (!waiter) return std::nullopt;
  Prepared prepared = prepare(waiter->row);
  prepared.cap_wait = std::max(now - waiter->since, 0ns);
  return prepared;
}

Task<std::optional<Worker::Prepared>> Worker::await_turn(size_t row) {
  const Nanos due = shared_.conversations[job_.trace.rows[row].session].due;
  const auto timer = pauses_.emplace(pauses_.end(), context_.get_executor());
  std::optional<Prepared> prepared;
  if (!shared_.stopping && due - lead > elapsed())
    co_await sleep_until(*timer, shared_.anchor.steady + due - lead);
  if (!shared_.stopping) prepared = prepare(row);
  if (!shared_.stopping && due > elapsed()) {
    pool_of(row).grow_towards(1);
    co_await sleep_until(*timer, shared_.anchor.steady + due);
  }
  pauses_.erase(timer);
  if (shared_.stopping) prepared.reset();
  co_return prepared;
}

Task<> Worker::follow(size_t row) {
  std::optional<Prepared> prepared = co_await await_turn(row);
  if (prepared && shared_.cap.enter(row, elapsed())) {
    ++tasks_;
    co_await serve(std::move(*prepared));
  }
  end_task();
}

void Worker::end_task() {
  if (--tasks_ == 0 && !playing_) tick_timer_.cancel();
}

void Worker::deliver(const Prepared& sent, Nanos start, Exchange::Result result) {
  const Row& request = job_.trace.rows[sent.row];
  const bool literal = job_.trace.is_literal(request);
  Record record{.index = request.index,
                .trace_line = request.line,
                .input_length = request.prompt_length(),
                .output_length = request.output_length,
                .url_index = static_cast<uint32_t>(target_of(sent.row)),
                .conversation = request.conversation,
                .turn = request.turn,
                .first_read_chunks = result.first_read_chunks,
                .resent = result.resent,
                .length_guessed = literal || request.history_length > 0,
                .kind = job_.trace.kinds[request.kind],
                .session = job_.trace.sessions[request.session].name,
                .due = shared_.anchor.unix_time + sent.due,
                .start = shared_.anchor.unix_time + start};
  record.metrics.set(Metric::lateness,
                     to_ms(std::max(start - sent.due - sent.turn_wait - sent.cap_wait, 0ns)));
  record.metrics.set(Metric::concurrency_wait, to_ms(sent.cap_wait));
  if (request.turn > 0) record.metrics.set(Metric::turn_wait, to_ms(sent.turn_wait));
  const BlockTrace::Prompt& blocks = job_.blocks.rows[sent.row];
  if (!literal) record.metrics.set(Metric::ideal_cached, blocks.ideal);
  if (blocks.source) record.prefix_from = job_.trace.rows[*blocks.source].index;
  if (!literal && !job_.predicted.empty())
    record.metrics.set(Metric::predicted_cached, job_.predicted[sent.row]);
  if (result.read_delay) record.metrics.set(Metric::read_delay, to_ms(*result.read_delay));
  measure(std::move(result.reply), record);
  if (record.failure) {
    std::string& message = record.failure->message;
    message = printable(job_.secrets.redact(std::move(message)), limits::error_bytes);
  }
  shared_.tally.count(record);
  job_.deliver(std::move(record));
}

Task<> Worker::supervise() {
  while (playing_ || tasks_ > 0) {
    const auto now = Clock::now();
    const auto cancellation = reason_to_cancel(now - shared_.anchor.steady);
    for (Exchange& exchange : in_flight_) {
      exchange.check_time(now, job_.info.pacing.timeout);
      if (cancellation) exchange.abort(*cancellation);
    }
    if (shared_.stopping) {
      schedule_timer_.cancel();
      for (Timer& pause : pauses_) pause.cancel();
    }
    for (Pool& pool : pools_) pool.drop_stale(now);
    open_ahead();
    co_await sleep_until(tick_timer_, monitor_.tick(now));
  }
  for (Pool& pool : pools_) pool.close();
}

std::optional<Failure> Worker::reason_to_cancel(Nanos now) const {
  if (shared_.stopping) return Failure{Cause::cancelled, "in flight when the run was stopped"};
  const Pacing& pacing = job_.info.pacing;
  if (!pacing.duration && shared_.tally.started < job_.info.selected.rows) return std::nullopt;
  if (now < pacing.duration.value_or(shared_.last_start) + pacing.grace_period) return std::nullopt;
  return Failure{Cause::cancelled, fmt::format("in flight when the --grace-period of {} ended",
                                               format_duration(pacing.grace_period))};
}

}  // namespace replay
