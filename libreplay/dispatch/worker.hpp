#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "dispatch/cap.hpp"
#include "dispatch/conversation.hpp"
#include "dispatch/exchange.hpp"
#include "dispatch/job.hpp"
#include "dispatch/loop_monitor.hpp"

namespace replay {

/// What the workers of one run have in common.
struct Shared {
  const Job& job;
  BodyMaker bodies{job.info.body};
  const Pacing& pacing = job.info.pacing;
  Cap cap{pacing.closed_loop ? std::nullopt : pacing.concurrency, pacing.duration};
  /// How many conversations begin by the clock. In a closed loop, the others begin as one ends.
  size_t scheduled =
      std::min<size_t>(job.first_turns.size(), pacing.closed_loop ? pacing.concurrency.value_or(1)
                                                                  : job.first_turns.size());
  std::atomic<size_t> next_unscheduled = scheduled;
  /// By session. Only the thread that has the session's current turn touches one.
  std::vector<Conversation> conversations = std::vector<Conversation>(job.trace.sessions.size());
  Anchor anchor;  // Set before any worker runs.
  Tally tally;
  std::atomic<Nanos> last_start;  // Of any request, since the anchor.
  std::atomic<bool> stopping = false;
};

/// One thread's event loop, connections and share of the schedule: every `stride`th conversation.
class Worker {
 public:
  Worker(Shared& shared, size_t first, size_t stride);

  /// Gets the first rows ready.
  void prime();
  /// Returns when its rows, and those that it took over at the cap, have ended.
  void run();

 private:
  struct Prepared {
    size_t row = 0;
    Nanos due{};
    std::string request;
    Nanos turn_wait{};
    Nanos cap_wait{};
  };

  Task<> play();
  void send_what_is_due(Nanos now);
  /// The schedule's timer queues behind the reads that are ready, and after a pause there are
  /// hundreds. So a row that falls due meanwhile goes out between two of them.
  void send_between_reads(Clock::time_point now);
  /// Sends the first ready row, or leaves it waiting at the cap. Returns whether it was sent.
  bool send_next();
  // These two do a little and return whether there was anything to do.
  bool prepare_ahead(Nanos now);
  bool open_ahead();
  /// The end of time if there is no such row, or no room for it yet.
  [[nodiscard]] Nanos due_of_next_to_prepare() const;
  [[nodiscard]] Prepared prepare(size_t row) const;

  /// Sends a row that has a place under the cap, then each row that the place goes to.
  Task<> serve(Prepared prepared);
  Sequel conclude(const Prepared& sent, Nanos start, Exchange::Result result);
  void deliver(const Prepared& sent, Nanos start, Exchange::Result result);
  /// Gives up a place that was in use until `freed`, and takes the row that is next in line for it.
  std::optional<Prepared> pass_place_on(Nanos freed);

  /// Gives a later turn once it is due, or nothing if the run is stopped first.
  Task<std::optional<Prepared>> await_turn(size_t row);
  /// Sends a later turn under a place of its own.
  Task<> follow(size_t row);
  void end_task();

  /// Ends requests that are out of time, and tends the pools.
  Task<> supervise();
  [[nodiscard]] std::optional<Failure> reason_to_cancel(Nanos now) const;

  [[nodiscard]] Nanos elapsed() const { return Clock::now() - shared_.anchor.steady; }
  [[nodiscard]] size_t target_of(size_t row) const {
    return job_.trace.rows[row].conversation % pools_.size();
  }
  Pool& pool_of(size_t row) { return pools_[target_of(row)]; }

  Shared& shared_;
  const Job& job_;
  asio::io_context context_{1};
  Timer schedule_timer_{context_.get_executor()};
  Timer tick_timer_{context_.get_executor()};
  LoopMonitor monitor_;
  std::deque<Pool> pools_;  // One a target.

  size_t next_;  // Into the job's first turns.
  size_t stride_;
  std::deque<Prepared> ready_;
  size_t ready_bytes_ = 0;
  Nanos last_send_ = Nanos::min();
  bool playing_ = true;
  std::list<Exchange> in_flight_;
  std::list<Timer> pauses_;  // Of the turns that are not due yet.
  size_t tasks_ = 0;         // Calls of `serve` and `follow` that have not ended.
};

}  // namespace replay
