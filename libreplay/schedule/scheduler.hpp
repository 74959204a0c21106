#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "schedule/dispatch.hpp"
#include "schedule/lanes.hpp"

namespace replay {

/// Why a run was closed. Requests that are still in flight are then to be cancelled.
enum class Closing : uint8_t {
  none,
  stopped,
  grace_over,  // The grace period has passed since the duration, or since the last send.
  silence,     // All that is left waits on requests that have been silent for too long.
};

struct SchedulerOptions {
  Shard shard;
  uint32_t threads = 1;  // How many call `next_timed`.
  /// Waits for the last requests as long as they send tokens, whatever the grace period.
  bool drains = false;
  bool hears_tokens = true;  // Without streaming, a silent request may well be working.
  Lanes* lanes = nullptr;    // Under Timing::lanes. With `drains`, this is their warm-up.
};

/// Decides which row is due when. It has no clock, socket or thread: a driver tells it what
/// happened and when, counted from the start of the run. For each dispatch that it gets from
/// `next_timed` or in `released`, the driver
///
///   1. waits until its `send_time()`, and calls `admit`;
///   2. if that returns true, calls `started`, sends it, and calls `finished` once it has ended.
///
/// For an alarm it calls `wake` instead.
///
/// Any thread may call it. Independent rows with no cap take no lock.
class Scheduler {
 public:
  Scheduler(const Trace& trace, const Pacing& pacing, SchedulerOptions options = {});

  /// The look-ahead: a thread's share of the dispatches whose time is known from the start, in
  /// order of time.
  std::optional<Dispatch> next_timed(uint32_t thread = 0);
  /// Whether to send it now. If not, the driver forgets it: one that has to wait at the cap comes
  /// back later in `released`.
  bool admit(Dispatch& dispatch, Nanos now);
  void started(const Dispatch& dispatch, Nanos now, std::vector<Dispatch>& released);
  /// Whether it succeeded or not. In an agent tree, a context overflow ends the request's stream.
  void finished(const Dispatch& dispatch, Nanos now, std::vector<Dispatch>& released,
                bool overflowed = false);
  void wake(const Dispatch& alarm, Nanos now, std::vector<Dispatch>& released);
  /// Notes that a token came at this time.
  void heard(Nanos time);

  /// When the run closes unless something happens first; Nanos::max() if no such time is known.
  [[nodiscard]] Nanos deadline() const;
  /// Closes the run if its deadline has passed, and says whether it is closed.
  Closing check_deadline(Nanos now);
  void stop();
  /// Whether no further request will be admitted.
  [[nodiscard]] bool has_sent_all() const;

  [[nodiscard]] const Pacing& pacing() const { return pacing_; }
  /// Whether one thread's requests may yet release some for another.
  [[nodiscard]] bool has_open_lanes() const { return lanes_ != nullptr && !has_sent_all(); }
  /// Whether this is a warm-up that a measured phase will follow.
  [[nodiscard]] bool is_warming_up() const { return options_.drains && !is_closed(); }
  [[nodiscard]] Shard shard() const { return options_.shard; }
  [[nodiscard]] uint32_t threads() const { return options_.threads; }
  /// A lane keeps to one thread. Any thread may take another dispatch.
  [[nodiscard]] std::optional<uint32_t> thread_of(const Dispatch& dispatch) const;
  /// How long requests may be silent while the rest of the run waits for them.
  [[nodiscard]] Nanos longest_silence() const;
  [[nodiscard]] uint64_t sent() const { return sent_; }
  /// Rows that are due, and held back by the cap.
  [[nodiscard]] size_t waiting() const;
  /// The largest number of requests that could be admitted now.
  [[nodiscard]] size_t room() const;
  [[nodiscard]] Accounts accounts() const;

 private:
  /// One thread's place in the dispatches that are timed from the start.
  struct Cursor {
    Plays plays;
    uint64_t plays_seen = 0;
    std::optional<Play> next_play;
    uint64_t next_slot = 0;
    std::deque<Dispatch> of_lanes;
  };
  struct Waiter {
    Dispatch dispatch;
    Nanos since{};
  };
  void plan();
  void begin_lanes();
  [[nodiscard]] Dispatch first_turn(const Play& play) const;
  /// When a ramp opens this slot, counted from 0; nothing if it never does.
  [[nodiscard]] std::optional<Nanos> opening_time(uint64_t slot) const;
  [[nodiscard]] bool counts_conversations() const;
  [[nodiscard]] bool is_closed() const { return closing_ != Closing::none; }
  [[nodiscard]] bool waits_out_grace() const;

  // These are called with the lock held.
  [[nodiscard]] OpenPlay::Delay delays() const;
  /// Makes dispatches of the rows in `ready_`.
  void release(const Play& play, std::vector<Dispatch>& released);
  /// Lets `tell` pass an event on to the lanes, and accounts for what they release.
  void tell_lanes(Nanos now, std::vector<Dispatch>& released, const std::function<void()>& tell);
  std::optional<Dispatch> fill_free_slot(Nanos now);
  /// Passes on the slot of a request that has ended, at once or after a pause.
  void free_slot(const Dispatch& ended, Nanos now, std::vector<Dispatch>& released);
  /// Lets a user go on an Nth of `cycle` after the user before.
  void pause_user(Nanos cycle, Nanos now, std::vector<Dispatch>& released);
  /// Over how long users are spread, as far as this user's first conversation shows.
  Nanos cycle_of(const Dispatch& last_turn, Nanos now);
  void count_begun(const Play& play, Nanos due);

  const Trace& trace_;
  const Pacing pacing_;
  const SchedulerOptions options_;
  const Conversations conversations_;
  const Selection planned_;
  Lanes* const lanes_;        // Guarded by `mutex_`.
  uint64_t timed_plays_ = 0;  // In a closed loop, those that fill the first slots.
  std::vector<Cursor> cursors_;

  std::atomic<Closing> closing_ = Closing::none;
  std::atomic<uint64_t> on_the_clock_ = 0;  // Dispatches that have a time and await `admit`.
  std::atomic<uint64_t> sent_ = 0;
  std::atomic<uint64_t> skipped_ = 0;
  std::atomic<bool> lanes_are_done_ = false;
  std::atomic<Nanos> last_send_;
  std::atomic<Nanos> last_activity_;

  mutable std::mutex mutex_;  // Guards the rest.
  Plays later_plays_;         // Of a closed loop.
  uint32_t free_slots_ = 0;
  std::optional<Nanos> last_spread_;  // When the last user begins its second conversation.
  Nanos spread_cycle_{};              // Over which the paused users are spread.
  Nanos last_first_length_{};         // Of the first conversation that ended last.
  uint32_t paused_users_ = 0;
  std::deque<Waiter> waiters_;
  std::map<uint32_t, OpenPlay> open_plays_;  // By number. A play of one turn needs none.
  std::vector<OpenPlay::Ready> ready_;
  RowTally due_;
  Nanos lanes_time_{};       // The latest time that the lanes were given.
  uint64_t rows_begun_ = 0;  // In the plays that a closed loop has begun.
};

}  // namespace replay
