#include "http/arrival.hpp"

#include <atomic>

#include "base/log.hpp"

namespace replay {
namespace {

/// NTP's gradual corrections move both clocks alike, so only a step parts them by this much.
constexpr Nanos least_clock_step = 1ms;

// Stamping is a property of the kernel, so these are the process's and not a connection's.
std::atomic<bool> saw_stamped_read = false;
std::atomic<bool> saw_unstamped_read = false;
std::atomic<bool> said_stamps_are_missing = false;

}  // namespace

ClockPair read_clocks() {
  // In this order, a pause between the two clocks makes an arrival seem later, never earlier.
  return {unix_now(), Clock::now()};
}

Clock::time_point arrival_time(std::optional<Nanos> stamp, const std::optional<ClockPair>& sent,
                               const ClockPair& read) {
  if (!stamp || *stamp > read.wall) return read.steady;
  if (sent) {
    const Nanos step = (read.wall - sent->wall) - (read.steady - sent->steady);
    if (std::chrono::abs(step) >= least_clock_step || *stamp < sent->wall) return read.steady;
  }
  return read.steady - (read.wall - *stamp);
}

void note_stamp(bool is_there) {
  std::atomic<bool>& seen = is_there ? saw_stamped_read : saw_unstamped_read;
  // A store on every read would pass the cache line from thread to thread.
  if (!seen.load(std::memory_order_relaxed)) seen = true;
}

void log_if_stamps_are_missing() {
  if (saw_stamped_read || !saw_unstamped_read || said_stamps_are_missing.exchange(true)) return;
  log::notice(
      "the kernel gave no receive timestamps, as under gVisor, so each token has the time at which "
      "the client read it; on a busy client that adds to TTFT and ITL");
}

}  // namespace replay
