#pragma once

#include <functional>
#include <vector>

#include "schedule/plays.hpp"

namespace replay {

/// What each row of one play still waits for. Rows are places in the trace. Times may be on any
/// clock that the caller keeps to.
class OpenPlay {
 public:
  /// A row whose edges are all met.
  struct Ready {
    uint32_t row = 0;
    Nanos time{};
    bool is_skipped = false;  // Its stream has ended, so it counts as finished without being sent.
  };

  /// An edge's delay, as the run plays it.
  using Delay = std::function<Nanos(const Edge&)>;

  OpenPlay(const Conversations& conversations, const Play& play);

  void started(uint32_t row, Nanos now, const Delay& delay, std::vector<Ready>& ready);
  void finished(uint32_t row, Nanos now, const Delay& delay, std::vector<Ready>& ready);
  /// The later turns of the row's stream are to be skipped, with all that they would spawn. Call it
  /// before `finished`.
  void end_stream_at(uint32_t row);
  [[nodiscard]] bool awaits_join(uint32_t row) const {
    return waits_[trace_->rows[row].turn].joins > 0;
  }
  [[nodiscard]] bool has_begun(uint32_t row) const {
    return waits_[trace_->rows[row].turn].has_begun;
  }
  [[nodiscard]] bool is_over() const { return unfinished_ == 0; }

  // For a play that begins in its middle, or is taken up again.

  /// Counts the rows before `time` as finished. Returns the last of them in each stream that goes
  /// on.
  std::vector<uint32_t> skip_to(Nanos time);
  /// The next turn of each stream that has begun, or has been spawned.
  [[nodiscard]] std::vector<uint32_t> next_turns() const;
  /// Gives each of `next_turns` a new earliest time.
  void resume(Nanos now, const std::function<Nanos(uint32_t row)>& time_of,
              std::vector<Ready>& ready);

 private:
  struct Waits {
    Nanos earliest{};
    uint32_t edges = 0;
    uint32_t joins = 0;    // How many of those edges are joins.
    bool is_next = false;  // The edge that leads to it is met.
    bool is_cut = false;
    bool has_begun = false;
  };

  [[nodiscard]] std::span<const Edge> edges_from(uint32_t row) const;
  /// Null for a row that the play leaves out.
  Waits* waits_of(uint32_t row);
  void meet(const Edge& edge, Nanos time, bool is_cut, std::vector<Ready>& ready);
  /// Skips the rows of ended streams among `ready`, from `first` on, and adds what that releases.
  void skip_cut_rows(Nanos now, size_t first, std::vector<Ready>& ready);

  const Trace* trace_;
  std::span<const uint32_t> rows_;
  std::vector<Waits> waits_;  // By turn.
  uint32_t unfinished_ = 0;
};

}  // namespace replay
