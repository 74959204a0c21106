#pragma once

#include <deque>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "drive/live/exchange.hpp"
#include "drive/live/job.hpp"
#include "drive/live/loop_monitor.hpp"

namespace replay {

class Worker;

/// What the workers of one run have in common.
struct Shared {
  const Job& job;
  Anchor anchor;  // Set before any worker runs.
  Tally tally;
  std::vector<Worker*> workers;
};

/// One thread's event loop and connections. It sends its share of the timed dispatches, and each
/// dispatch that one of its own requests releases, unless that is of another thread's lane. The
/// scheduler makes every decision.
class Worker {
 public:
  Worker(Shared& shared, uint32_t number);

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
  Task<> follow(Dispatch dispatch);
  void follow_all(std::vector<Dispatch>& released);
  void take_on(const Dispatch& dispatch);

  // One request.
  [[nodiscard]] Prepared prepare(const Dispatch& dispatch) const;
  /// Returns false if the scheduler holds it back.
  bool send(Prepared prepared);
  Task<> serve(Prepared prepared);
  void deliver(const Dispatch& dispatch, Nanos start, Reply reply);
  void end_task();

  /// Ends requests that are out of time, and tends the pools.
  Task<> supervise();

  [[nodiscard]] Nanos elapsed() const { return Clock::now() - shared_.anchor.steady; }
  [[nodiscard]] Turn turn_of(const Dispatch& dispatch) const;
  [[nodiscard]] size_t target_of(const Dispatch& dispatch) const {
    return dispatch.play.lane.value_or(dispatch.play.number) % pools_.size();
  }
  Pool& pool_of(const Dispatch& dispatch) { return pools_[target_of(dispatch)]; }

  Shared& shared_;
  const Job& job_;
  LengthRule output_rule_ = job_.body.output_rule();
  Scheduler& scheduler_;
  uint32_t number_;
  // Other threads post to it, but use none of its sockets or timers.
  asio::io_context context_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  Timer schedule_timer_{context_.get_executor()};
  Timer tick_timer_{context_.get_executor()};
  LoopMonitor monitor_;
  std::deque<Pool> pools_;  // One a target.

  std::optional<Dispatch> next_to_prepare_;
  std::deque<Prepared> ready_;
  size_t ready_bytes_ = 0;
  Nanos last_send_ = -1s;
  bool playing_ = true;
  bool has_ended_ = false;
  std::list<Exchange> in_flight_;
  std::list<Timer> pauses_;   // Of the released dispatches that are not due yet.
  size_t about_to_send_ = 0;  // Those of them that need a connection soon.
  size_t tasks_ = 0;          // Calls of `serve` and `follow` that have not ended.
};

}  // namespace replay
