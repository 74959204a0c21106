#pragma once

#include <functional>
#include <set>
#include <tuple>
#include <vector>

#include "schedule/dispatch.hpp"
#include "schedule/open_play.hpp"

namespace replay {

/// Plays agent trees as AgentX does: each lane has one at a time, begins its first in the middle,
/// and takes the next when that ends. A Scheduler drives it through the warm-up, and another
/// through the measured phase. Each phase counts its times from 0.
///
/// The idle caps move turns up while they wait. So a turn is held here until shortly before it is
/// due, and until then the driver has only an alarm.
class Lanes {
 public:
  using Released = std::vector<Dispatch>;

  /// Puts the shard's lanes at their start points.
  /// They get the start points that one process would give them. Each shard applies the idle cap
  /// to its own lanes, and takes every Nth of the later traces.
  Lanes(const Trace& trace, const Pacing& pacing, Shard shard = {});
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;
  ~Lanes() = default;

  void begin_warmup(Released& released);
  void begin_measuring(Released& released);
  void wake(Nanos alarm, Nanos now, Released& released);
  void started(const Dispatch& dispatch, Nanos now, Released& released);
  void finished(const Dispatch& dispatch, Nanos now, bool ends_stream, Released& released);
  /// Releases nothing more in this phase.
  void stop() { is_over_ = true; }

  [[nodiscard]] bool has_sent_all() const { return is_over_ && unstarted_ == 0; }
  /// How many turns have a time and have not been sent, counting one for each lane that holds some.
  [[nodiscard]] uint64_t waiting() const { return unstarted_ + first_timers_.size(); }
  /// In this phase, the turns of streams that a context overflow had ended.
  [[nodiscard]] uint64_t skipped() const { return skipped_; }
  /// For a run with no duration: visits the turns that it has not reached.
  void for_each_row_left(const std::function<void(const Row&)>& visit) const;

 private:
  enum class Phase : uint8_t { primers, pressure, measured };
  using Timers = std::set<std::pair<Nanos, uint32_t>>;  // Times, each with a row or a lane.

  struct Lane {
    Play play;
    OpenPlay tree;
    Nanos start_point{};  // On the trace's clock.
    std::vector<uint32_t> primers;
    Timers timers;      // Of its rows, on its own clock.
    Nanos lead{};       // How far its clock is ahead of the common one.
    uint32_t busy = 0;  // Requests that have been released and have not ended.
    uint32_t warmup_requests = 0;
    Nanos idle_since{};
    // What `first_timers_` and `idle_limits_` have for it.
    std::optional<Nanos> first_timer, idle_limit;
  };

  void place_at_start_point(Lane& lane) const;
  void begin_phase(Phase phase, std::optional<Nanos> end);
  void begin_pressure(Nanos now);
  /// What is taken off the offsets of a lane's turns, so that the first goes at once.
  [[nodiscard]] std::optional<Nanos> least_offset(const Lane& lane) const;
  [[nodiscard]] Nanos offset_of(const Lane& lane, uint32_t row) const;

  Lane& lane_of(const Dispatch& dispatch) { return lanes_[*dispatch.play.lane / shard_.count]; }
  [[nodiscard]] Nanos clock_of(const Lane& lane, Nanos now) const {
    return now + lead_ + lane.lead;
  }
  [[nodiscard]] uint32_t number_of(const Lane& lane) const {
    return static_cast<uint32_t>(&lane - lanes_.data());
  }
  [[nodiscard]] OpenPlay::Delay delays(const Lane& lane) const;
  // These two are for `as_aiperf_0_12`.
  [[nodiscard]] bool loses_delay(const Lane& lane, uint32_t row) const {
    return options_.as_aiperf_0_12 && lane.tree.awaits_join(row);
  }
  /// Moves the children's first turns from `ready_` to `fixed_timers_`.
  void fix_spawn_times(const Lane& lane, Nanos now);

  /// Sets timers for the rows in `ready_`, and gives the lane a new tree if its own is over.
  void set_timers(Lane& lane, Nanos now);
  void reindex(Lane& lane);

  void advance(Nanos now, Released& released);
  void apply_idle_caps(Nanos now);
  void release(Lane& lane, uint32_t row, Nanos due, Released& released);
  void set_alarm(Nanos now, Released& released);

  const Trace& trace_;
  const LaneOptions options_;
  const Pacing pacing_;  // With the shard's part of `max_rows`.
  const Shard shard_;
  const Conversations conversations_;
  const Pacing endless_;  // For `plays_`.
  Plays plays_;
  const Nanos horizon_;  // A turn that is due within this time is released.
  std::vector<Lane> lanes_;
  std::vector<OpenPlay::Ready> ready_;

  Phase phase_ = Phase::primers;
  std::optional<Nanos> end_;
  bool is_over_ = false;
  Nanos lead_{};  // The idle time skipped so far: the common clock less the phase's.
  Nanos idle_since_{};
  Timers first_timers_;  // Of each lane that may send, on the common clock.
  Timers idle_limits_;   // When each idle lane reaches its cap, on the phase's clock.
  std::set<std::tuple<Nanos, uint32_t, uint32_t>>
      fixed_timers_;  // Time in the phase, lane and row.
  std::multiset<Nanos> alarms_;
  uint64_t busy_ = 0;
  uint64_t unstarted_ = 0;
  uint64_t released_ = 0;
  uint64_t skipped_ = 0;
};

}  // namespace replay
