#include "drive/progress.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include "base/terminal.hpp"

namespace replay {
namespace {

constexpr Nanos plain_interval = 30s;

/// Skips the text rather than wait for a paused terminal or a full pipe: this thread also watches
/// for signals.
void write_if_possible(std::string_view text) {
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) == 1) std::ignore = write(STDERR_FILENO, text.data(), text.size());
}

}  // namespace

std::string format_progress(const Progress& progress) {
  const Nanos left = progress.last_due.value_or(0s) - progress.elapsed;
  const char* ending = progress.total > progress.done + progress.in_flight ? "" : "draining";
  return fmt::format(
      "{}  {}{} done  {} in flight{}  {}  TTFT {}  {}", format_clock(progress.elapsed),
      format_count(progress.done), progress.total ? '/' + format_count(*progress.total) : "",
      format_count(progress.in_flight),
      progress.waiting > 0 ? fmt::format("  {} held", format_count(progress.waiting)) : "",
      count_of(progress.errors, "error"),
      progress.ttft_ms ? format_duration(from_ms(*progress.ttft_ms)) : "n/a",
      left > 0s ? format_clock(left) + " left" : ending);
}

ProgressLine::ProgressLine()
    : live_(is_terminal(STDERR_FILENO)), next_(live_ ? 0s : plain_interval) {}

void ProgressLine::show(const Progress& progress) {
  const std::string text = format_progress(progress);
  write_if_possible(live_ ? '\r' + text.substr(0, terminal_width(STDERR_FILENO) - 1) + "\x1B[K"
                          : text + '\n');
  const Nanos interval = live_ ? 200ms : plain_interval;
  next_ = (progress.elapsed / interval + 1) * interval;
}

void ProgressLine::clear() const {
  if (live_) write_if_possible("\r\x1B[K");
}

}  // namespace replay
