#include "drive/live/dispatcher.hpp"

#include <algorithm>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/limits.hpp"
#include "base/system.hpp"
#include "drive/live/exchange.hpp"
#include "protocol/body.hpp"
#include "record/measure.hpp"

namespace replay {
namespace {

/// A request is built, and a connection is opened for it, between one and two of these ahead of its
/// time.
constexpr Nanos lead_time = 100ms;
/// Bounds on what is built ahead, for traces with huge bursts.
constexpr size_t most_ready_rows = 8192;
constexpr size_t most_ready_bytes = 32 * limits::mebibyte;
/// Preparing a long prompt takes about this long, so none is begun closer to a due time.
constexpr Nanos quiet_before_due = 500us;
/// How many requests are sent before reads get a turn. A client that is behind and only sends finds
/// no connection free, opens one for each request, and never catches up.
constexpr int sends_in_a_row = 8;
/// Waking up for each event costs more than reading it. So under a heavy load the loop naps, and
/// then reads all that has come. The kernel has noted when each piece arrived.
constexpr Nanos nap = 300us;

class Sender;

/// What the senders of one run have in common.
struct SharedBySenders {
  const Job& job;
  Anchor anchor;  // Set before any sender runs.
  Tally tally;
  std::vector<Sender*> senders;
};

/// One thread's event loop and connections. It sends its share of the timed dispatches, and each
/// dispatch that one of its own requests releases, unless that is of another thread's lane. The
/// scheduler makes every decision.
class Sender {
 public:
  Sender(SharedBySenders& shared, uint32_t number);

  /// Gets the first requests ready.
  void prime();
  /// Returns when all of its requests have ended.
  void run();

 private:
  struct Prepared {
    Dispatch dispatch;
    Outgoing request;  // Empty for a step of a ramp, and for an alarm.

    /// About the bytes that it holds.
    [[nodiscard]] size_t weight() const { return request.start.size() + (4 * request.steps); }
  };

  // The look-ahead, for dispatches whose time is known from the start.
  Task<> play();
  /// How long to be awake before a send.
  [[nodiscard]] Nanos spin_before(Nanos send_time) const;
  void send_what_is_due(Nanos now);
  /// The schedule's timer queues behind the reads that are ready, and after a pause there are
  /// hundreds. So a request that falls due meanwhile goes out between two of them.
  void send_between_reads(Clock::time_point now);
  bool send_next();
  // These two do a little and return whether there was anything to do.
  bool prepare_ahead(Nanos now);
  bool open_ahead();
  /// Nanos::max() if there is no such dispatch, or no room for it yet.
  [[nodiscard]] Nanos due_of_next_to_prepare() const;

  /// Sends a dispatch that another released, once its time has come.
  Task<> send_when_due(Dispatch dispatch);
  void schedule_released(std::vector<Dispatch>& released);
  void schedule_own(const Dispatch& dispatch);

  // One request.
  [[nodiscard]] Prepared prepare(const Dispatch& dispatch) const;
  /// Returns false if the scheduler holds it back.
  bool send(Prepared prepared);
  Task<> serve(Prepared prepared);
  /// Keeps a closed loop's user from going on, as Retry-After asks. Returns when it may.
  Task<Nanos> hold_user_until(Nanos time);
  void deliver(const Dispatch& dispatch, Nanos start, Reply reply);
  void end_task();

  /// Ends requests that are out of time, and tends the pools.
  Task<> supervise();

  [[nodiscard]] Nanos elapsed() const { return Clock::now() - shared_.anchor.steady; }
  [[nodiscard]] Turn turn_of(const Dispatch& dispatch) const;
  [[nodiscard]] const Route& route_of(const Dispatch& dispatch) const {
    return dispatch.row == Row::none ? job_.routes.all.front()
                                     : job_.routes.of(job_.trace.rows[dispatch.row]);
  }
  /// Its place among the targets of its route.
  [[nodiscard]] size_t target_of(const Dispatch& dispatch) const {
    // A shard has every Nth play, so it counts its own.
    const Shard shard = scheduler_.shard();
    const uint32_t number = dispatch.play.lane.value_or(dispatch.play.number);
    return ((number / shard.count) + shard.index) % route_of(dispatch).targets.size();
  }
  [[nodiscard]] uint32_t server_of(const Dispatch& dispatch) const {
    return route_of(dispatch).servers[target_of(dispatch)];
  }
  Pool& pool_of(const Dispatch& dispatch) { return pools_[server_of(dispatch)]; }

  SharedBySenders& shared_;
  const Job& job_;
  Scheduler& scheduler_;
  uint32_t number_;
  // Other threads post to it, but use none of its sockets or timers.
  asio::io_context context_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  Timer schedule_timer_{context_.get_executor()};
  Timer tick_timer_{context_.get_executor()};
  LoopMonitor monitor_;
  std::deque<Pool> pools_;  // One a server.

  std::optional<Dispatch> next_to_prepare_;
  std::deque<Prepared> ready_;
  size_t ready_bytes_ = 0;
  std::vector<size_t> ready_for_server_ = std::vector<size_t>(job_.targets.size());
  Nanos last_send_ = -1s;
  bool playing_ = true;
  bool has_ended_ = false;
  std::list<Exchange> in_flight_;
  std::list<Timer> pauses_;   // Of released dispatches that are not due yet, and of held users.
  size_t about_to_send_ = 0;  // Those of them that need a connection soon.
  size_t tasks_ = 0;          // Calls of `serve` and `send_when_due` that have not ended.
};

Sender::Sender(SharedBySenders& shared, uint32_t number)
    : shared_(shared),
      job_(shared.job),
      scheduler_(job_.scheduler),
      number_(number),
      next_to_prepare_(scheduler_.next_timed(number)) {
  shared.senders.push_back(this);
  asio::use_service<Poller>(context_);  // Now, since connections may take every descriptor.
  for (const Target& target : job_.targets) pools_.emplace_back(context_.get_executor(), target);
}

void Sender::prime() {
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

void Sender::run() {
  sharpen_timers();
  touch_heap();
  monitor_ = {};
  spawn(context_.get_executor(), play());
  spawn(context_.get_executor(), supervise());
  while (context_.run_one() > 0) {
    if (!monitor_.is_crowded()) continue;
    context_.poll();
    const Nanos to_next_send = ready_.empty() ? nap : ready_.front().dispatch.due - elapsed();
    std::this_thread::sleep_for(std::min(nap, to_next_send));
  }
}

Task<> Sender::play() {
  while (!scheduler_.has_sent_all() && (!ready_.empty() || next_to_prepare_)) {
    const Nanos now = elapsed();
    const Nanos next_send = ready_.empty() ? Nanos::max() : ready_.front().dispatch.due;
    const Nanos next_unprepared = due_of_next_to_prepare();
    // Where requests are too dense to leave a quiet moment, they must be prepared all the same.
    const bool keep_quiet =
        next_send < now + quiet_before_due && next_unprepared > now + lead_time / 2;
    if (next_send <= now) {
      send_what_is_due(now);
    } else if (keep_quiet || !(prepare_ahead(now) || open_ahead())) {
      const Nanos wake_to_send = next_send - spin_before(next_send);
      const Nanos wake =
          keep_quiet ? wake_to_send : std::min(wake_to_send, next_unprepared - lead_time);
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

Nanos Sender::spin_before(Nanos send_time) const {
  // Waking takes 40 us from a short sleep, and on a virtual machine up to 0.5 ms from a long one.
  // So we spin for the end of a lull, which costs at most 5% of a core.
  const Nanos lull = std::min<Nanos>(send_time, last_send_ + 1s) - last_send_;
  if (monitor_.is_crowded() || lull < 2ms) return 0ns;
  return std::clamp<Nanos>(lull / 40, 100us, 1ms);
}

void Sender::send_what_is_due(Nanos now) {
  for (int sent = 0; sent < sends_in_a_row && !ready_.empty() && ready_.front().dispatch.due <= now;
       ++sent) {
    const bool must_connect = pool_of(ready_.front().dispatch).is_empty();
    // Reads get a turn after each new connection, since a waiting reply may free an old one.
    if (send_next() && must_connect) return;
  }
}

void Sender::send_between_reads(Clock::time_point now) {
  if (ready_.empty() || shared_.anchor.steady + ready_.front().dispatch.due > now) return;
  if (!pool_of(ready_.front().dispatch).is_empty()) send_next();
}

bool Sender::send_next() {
  Prepared next = std::move(ready_.front());
  ready_.pop_front();
  ready_bytes_ -= next.weight();
  --ready_for_server_[server_of(next.dispatch)];
  return send(std::move(next));
}

Nanos Sender::due_of_next_to_prepare() const {
  const bool has_room = ready_.size() < most_ready_rows && ready_bytes_ < most_ready_bytes;
  return has_room && next_to_prepare_ ? next_to_prepare_->due : Nanos::max();
}

bool Sender::prepare_ahead(Nanos now) {
  const size_t bytes_before = ready_bytes_;
  int count = 0;
  for (; count < sends_in_a_row && due_of_next_to_prepare() < now + 2 * lead_time &&
         ready_bytes_ - bytes_before < 16 * limits::kibibyte;
       ++count) {
    ready_bytes_ += ready_.emplace_back(prepare(*next_to_prepare_)).weight();
    ++ready_for_server_[server_of(*next_to_prepare_)];
    next_to_prepare_ = scheduler_.next_timed(number_);
  }
  return count > 0;
}

bool Sender::open_ahead() {
  if (ready_.empty()) return false;
  // Enough for the next burst and some more. Under a steady load, replies free the rest in time.
  const auto burst =
      std::ranges::upper_bound(ready_, ready_.front().dispatch.due + 20ms, {},
                               [](const Prepared& next) { return next.dispatch.due; });
  const size_t wanted = std::min(
      {static_cast<size_t>(burst - ready_.begin()) + 64, ready_.size(), scheduler_.room()});
  bool opened = false;
  for (size_t server = 0; server < pools_.size(); ++server) {
    const size_t share = ((wanted * ready_for_server_[server]) + ready_.size() - 1) / ready_.size();
    opened |= pools_[server].grow_towards(share);
  }
  return opened;
}

void Sender::schedule_released(std::vector<Dispatch>& released) {
  for (const Dispatch& dispatch : released) {
    Sender& owner = *shared_.senders[scheduler_.thread_of(dispatch).value_or(number_)];
    if (&owner == this) {
      schedule_own(dispatch);
    } else {
      asio::post(owner.context_, [&owner, dispatch] { owner.schedule_own(dispatch); });
    }
  }
  released.clear();
}

void Sender::schedule_own(const Dispatch& dispatch) {
  if (has_ended_) return;
  ++tasks_;
  spawn(context_.get_executor(), send_when_due(dispatch));
}

Task<> Sender::send_when_due(Dispatch dispatch) {
  const Clock::time_point time = shared_.anchor.steady + dispatch.send_time();
  const auto timer = pauses_.emplace(pauses_.end(), context_.get_executor());
  if (time - lead_time > Clock::now()) co_await sleep_until(*timer, time - lead_time);
  Prepared prepared = prepare(dispatch);
  if (time > Clock::now() && !scheduler_.has_sent_all()) {
    const size_t connections = dispatch.is_alarm ? 0 : 1;
    if (connections > 0) pool_of(dispatch).grow_towards(about_to_send_ + 1);
    about_to_send_ += connections;
    while (time > Clock::now() && !scheduler_.has_sent_all()) {
      // Other sends may shorten the lull, so this is worked out again on waking.
      const auto wake = time - (dispatch.is_alarm ? 0ns : spin_before(dispatch.send_time()));
      if (wake > Clock::now()) {
        co_await sleep_until(*timer, wake);
      } else {
        co_await yield(context_.get_executor());
      }
    }
    about_to_send_ -= connections;
  }
  pauses_.erase(timer);
  send(std::move(prepared));
  end_task();
}

Sender::Prepared Sender::prepare(const Dispatch& dispatch) const {
  if (dispatch.row == Row::none) return {dispatch};
  const Turn turn = turn_of(dispatch);
  const uint32_t stream = job_.trace.stream_of(turn.row).number;
  const RequestIds ids{request_id(job_.run_id, dispatch.id),
                       correlation_id(job_.run_id, turn.play, stream),
                       stream > 0 ? correlation_id(job_.run_id, turn.play) : ""};
  const auto head = [&](size_t body_size) {
    return completion_head(route_of(dispatch).targets[target_of(dispatch)], job_.body, body_size,
                           ids);
  };
  if (!turn.row.is_agent_turn()) {
    const std::string body = job_.prompter.body_of(turn);
    return {dispatch, {head(body.size()) + body}};
  }
  TreeBody body =
      job_.prompter.tree_body_of(turn, dispatch.output_length(turn.row), ids.conversation);
  Outgoing request{.start = head(body.size()), .steps = body.steps()};
  request.first_step = body.append(request.start, 0, Outgoing::piece_bytes);
  request.append = std::bind_front(&TreeBody::append, std::move(body));
  return {dispatch, std::move(request)};
}

bool Sender::send(Prepared prepared) {
  if (prepared.dispatch.is_alarm) {
    std::vector<Dispatch> released;
    scheduler_.wake(prepared.dispatch, elapsed(), released);
    schedule_released(released);
    return false;
  }
  last_send_ = elapsed();
  if (!scheduler_.admit(prepared.dispatch, last_send_)) return false;
  if (prepared.request.start.empty()) prepared = prepare(prepared.dispatch);
  ++tasks_;
  spawn(context_.get_executor(), serve(std::move(prepared)));
  return true;
}

Task<> Sender::serve(Prepared prepared) {
  const Dispatch& dispatch = prepared.dispatch;
  const Turn turn = turn_of(dispatch);
  std::vector<Dispatch> released;
  job_.on_start(dispatch);
  scheduler_.started(dispatch, last_send_, released);
  schedule_released(released);

  const auto exchange =
      in_flight_.emplace(in_flight_.end(), job_.body.endpoint,
                         [this](Clock::time_point now) { send_between_reads(now); });
  if (job_.prompter.needs_reply(turn)) exchange->keep_text();
  const Row& row = turn.row;
  if (row.output_length > 0 && job_.prompter.output_rule(row) != LengthRule::none)
    exchange->expect_at_most(dispatch.output_length(row));
  Reply reply = co_await exchange->run(pool_of(dispatch), std::move(prepared.request), monitor_);
  const Nanos start = exchange->start() - shared_.anchor.steady;
  Nanos end = start + reply.end;
  in_flight_.erase(exchange);

  // A request can fail without ever waiting. A closed loop of those would never let the loop run.
  if (reply.failure) co_await yield(context_.get_executor());
  job_.prompter.end_turn(turn, reply);
  const auto wait = scheduler_.pacing().is_closed_loop() ? reply.retry_after : std::nullopt;
  const bool overflowed = reply.failure && reply.failure->cause == Cause::context_overflow;
  deliver(dispatch, start, std::move(reply));
  if (wait) {
    end = co_await hold_user_until(end + *wait);
    prepared.dispatch.play.is_users_first = false;  // Its length is no measure to spread users by.
  }
  scheduler_.finished(dispatch, end, released, overflowed);
  schedule_released(released);
  end_task();
}

Task<Nanos> Sender::hold_user_until(Nanos time) {
  if (!scheduler_.is_warming_up())
    time = std::min(time, std::max(scheduler_.pacing().duration.value_or(time), elapsed()));
  scheduler_.heard(time);  // The silence until then is ours.
  const auto timer = pauses_.emplace(pauses_.end(), context_.get_executor());
  while (elapsed() < time && (scheduler_.is_warming_up() || !scheduler_.has_sent_all()))
    co_await sleep_until(*timer, shared_.anchor.steady + time);
  pauses_.erase(timer);
  co_return std::min(time, elapsed());
}

void Sender::deliver(const Dispatch& dispatch, Nanos start, Reply reply) {
  Record record = begin_record(job_.trace, dispatch, shared_.anchor.unix_time, start);
  record.url_index = server_of(dispatch);
  measure(std::move(reply), record);
  if (record.failure) {
    std::string& message = record.failure->message;
    message = printable(job_.secrets.redact(std::move(message)), limits::error_bytes);
  }
  shared_.tally.count(record);
  job_.deliver(std::move(record));
}

void Sender::end_task() {
  if (--tasks_ == 0 && !playing_) tick_timer_.cancel();
}

Task<> Sender::supervise() {
  while (playing_ || tasks_ > 0 || scheduler_.has_open_lanes()) {
    const auto now = Clock::now();
    Clock::time_point last_token = shared_.anchor.steady;
    for (Exchange& exchange : in_flight_) {
      exchange.check_time(now, scheduler_.pacing().timeout);
      last_token = std::max(last_token, exchange.last_token());
    }
    scheduler_.heard(last_token - shared_.anchor.steady);
    // If this tick is late the client was paused, and tokens may be waiting to be read.
    const Nanos attended_until = std::min(now, tick_timer_.expiry()) - shared_.anchor.steady;
    if (const Closing why = scheduler_.check_deadline(attended_until); why != Closing::none) {
      const Failure failure = cancellation(why, scheduler_);
      for (Exchange& exchange : in_flight_) exchange.abort(failure);
    }
    if (scheduler_.has_sent_all()) {
      schedule_timer_.cancel();
      for (Timer& pause : pauses_) pause.cancel();
    }
    for (Pool& pool : pools_) pool.drop_stale(now);
    open_ahead();
    co_await sleep_until(tick_timer_, monitor_.tick(now));
  }
  has_ended_ = true;
  for (Pool& pool : pools_) pool.close();
}

Turn Sender::turn_of(const Dispatch& dispatch) const {
  const Row& row = job_.trace.rows[dispatch.row];
  return {row, dispatch.play.number, dispatch.play.prefix_set, row.turn + 1 == dispatch.play.turns};
}

}  // namespace

struct Dispatcher::State {
  SharedBySenders shared;
  std::deque<Sender> senders;
  std::vector<std::future<void>> threads;
};

Dispatcher::Dispatcher(const Job& job) : state_(new State{.shared{.job = job}}) {
  for (uint32_t i = 0; i < job.scheduler.threads(); ++i)
    state_->senders.emplace_back(state_->shared, i);
  for (Sender& sender : state_->senders) sender.prime();
}

Dispatcher::~Dispatcher() {
  state_->shared.job.scheduler.stop();
  state_->threads.clear();
}

void Dispatcher::start(Anchor anchor) {
  state_->shared.anchor = anchor;
  for (Sender& sender : state_->senders) {
    state_->threads.push_back(std::async(std::launch::async, &Sender::run, &sender));
  }
}

bool Dispatcher::wait(Nanos patience) {
  const auto deadline = Clock::now() + patience;
  std::erase_if(state_->threads, [&](std::future<void>& thread) {
    if (thread.wait_until(deadline) != std::future_status::ready) return false;
    thread.get();  // Throws what the thread threw.
    return true;
  });
  return state_->threads.empty();
}

const Tally& Dispatcher::tally() const { return state_->shared.tally; }

}  // namespace replay
