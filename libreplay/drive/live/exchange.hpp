#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/units.hpp"
#include "http/pool.hpp"
#include "protocol/reply_reader.hpp"

namespace replay {

/// Tells how busy an event loop is, and how long data may have waited for it. The kernel stamps
/// only the newest unread data, so after a pause of the client the stamp is fresh though older data
/// has waited throughout. A pause shows instead as a tick of the loop that comes late.
class LoopMonitor {
 public:
  static constexpr Nanos tick_interval = 10ms;

  /// Notes a tick, and returns when the next is due.
  Clock::time_point tick(Clock::time_point now) {
    crowded_ = std::exchange(events_, 0) > crowded_events_per_tick;
    if (now - next_tick_ > 1ms) {
      absence_ = now - next_tick_;
      returned_ = now;
    }
    return next_tick_ = now + tick_interval;
  }

  /// A read or a send: each would wake the loop.
  void count_event() { ++events_; }
  /// Whether the last interval had so many events that they are best read in batches.
  [[nodiscard]] bool is_crowded() const { return crowded_; }

  [[nodiscard]] Nanos delay(Clock::time_point arrived, Clock::time_point read) const {
    const bool just_returned = read - returned_ < tick_interval;
    return std::max({read - arrived, read - next_tick_, just_returned ? absence_ : 0ns});
  }

 private:
  static constexpr size_t crowded_events_per_tick = 120;

  size_t events_ = 0;
  bool crowded_ = false;
  Clock::time_point next_tick_ = Clock::now() + tick_interval;
  Clock::time_point returned_;
  Nanos absence_{};
};

/// One request and its reply, on a connection from a pool or on a new one.
class Exchange {
 public:
  /// Is given the time of each read, once the bytes are dealt with. It may begin other exchanges.
  using AfterRead = std::function<void(Clock::time_point)>;

  Exchange(Endpoint endpoint, AfterRead after_read)
      : after_read_(std::move(after_read)), reader_(endpoint) {}

  void keep_text() { reader_.keep_text(); }
  void expect_at_most(uint32_t tokens) { reader_.expect_at_most(tokens); }
  /// Returns a Reply whatever the server does.
  Task<Reply> run(Pool& pool, Outgoing request, LoopMonitor& monitor);

  /// Ends it soon, with `why` as its failure unless the reply is complete.
  void abort(Failure why);
  /// Aborts it if it is over `timeout`, or if its body does not end within a second of its stream.
  void check_time(Clock::time_point now, Nanos timeout);

  [[nodiscard]] Clock::time_point start() const { return start_; }
  /// When its latest token came or, before the first, when it started.
  [[nodiscard]] Clock::time_point last_token() const { return start_ + reader_.last_chunk(); }

 private:
  Task<> attempt(Pool& pool, LoopMonitor& monitor);
  void take(const Received& received, LoopMonitor& monitor);

  AfterRead after_read_;
  Clock::time_point start_;
  Nanos latest_{};  // When the last bytes came.
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<const Outgoing> request_;  // Kept for a resend until a byte comes back.
  ReplyReader reader_;
  bool resent_ = false;
  uint32_t first_read_chunks_ = 0;
  uint32_t usual_chunks_ = 1;  // In the latest read that was on time. A server may send several.
  uint32_t late_chunks_ = 0;
  std::optional<Nanos> read_delay_;
  std::optional<Failure> interruption_;
  bool aborted_ = false;
};

}  // namespace replay
