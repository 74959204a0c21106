#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/random.hpp"
#include "schedule/pacing.hpp"
#include "trace/trace.hpp"

namespace replay {

/// One pass through a conversation. A run that loops plays a conversation many times.
struct Play {
  uint32_t number = 0;  // In the order in which the plays of the whole run begin.
  uint32_t conversation = 0;
  uint32_t lap = 0;         // How often this conversation was played before.
  uint32_t turns = 0;       // All that it has, unless --max-rows cuts it short.
  uint32_t prefix_set = 0;  // Plays share prompt text only within one set.
  Nanos begin{};            // Not known ahead in a closed loop, where it is 0 until a ramp sets it.
  std::optional<uint32_t> lane;
  bool is_users_first = false;  // A slot of a closed loop opened with it.
};

/// A trace's rows, grouped by conversation.
class Conversations {
 public:
  explicit Conversations(const Trace& trace);

  [[nodiscard]] const Trace& trace() const { return trace_; }
  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(starts_.size() - 1); }
  /// Their places in the trace, the first turn first.
  [[nodiscard]] std::span<const uint32_t> rows_of(uint32_t conversation) const;
  /// When the trace has a row of a play due, from the start of the run. For a turn with no
  /// timestamp that is only a lower bound.
  [[nodiscard]] Nanos time_of(const Row& row, const Play& play, const Pacing& pacing) const;
  /// Tells a request from all others of the run. In the first lap it is the row's index.
  [[nodiscard]] uint64_t id_of(const Row& row, const Play& play) const {
    return row.index + (play.lap * ids_a_lap_);
  }

 private:
  const Trace& trace_;
  std::vector<uint32_t> rows_;
  std::vector<uint32_t> starts_;  // Into `rows_`, by conversation, and its size at the end.
  uint64_t ids_a_lap_ = 0;
};

/// Gives the plays of a run in order. The sequence depends on the trace and the pacing alone, so
/// each thread and each shard can go through a copy of its own.
class Plays {
 public:
  Plays(const Conversations& conversations, const Pacing& pacing);

  std::optional<Play> next();
  /// The next one that is the shard's.
  std::optional<Play> next_of(Shard shard);
  /// Whether the plays ended because the next would have begun after the duration.
  [[nodiscard]] bool was_cut() const { return was_cut_; }

 private:
  void choose_conversation(Play& play);
  Nanos next_arrival();

  const Conversations& conversations_;
  const Pacing& pacing_;
  Random order_random_;
  Random arrival_random_;
  std::vector<uint32_t> shuffled_;
  std::vector<uint32_t> times_drawn_;  // By conversation.
  double arrival_s_ = 0;
  uint32_t number_ = 0;
  uint64_t rows_left_;
  bool was_cut_ = false;
};

/// A time of the trace on the replay's clock.
Nanos at_speed(Nanos time, double speed);

}  // namespace replay
