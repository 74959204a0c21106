#include "base/signals.hpp"

#include <atomic>
#include <csignal>

#include <unistd.h>

#include "base/units.hpp"

namespace replay {
namespace {

std::atomic<bool> deferring = false;
std::atomic<int> first_signal = 0;
std::atomic<Clock::time_point> first_time = Clock::time_point::max();

void on_signal(int number) {
  if (!deferring) _exit(exit_code_of_signal(number));
  int none = 0;
  if (first_signal.compare_exchange_strong(none, number)) first_time = Clock::now();
  // `timeout` and job launchers signal a process and then its group: that is one signal, not two.
  if (Clock::now() - 50ms > first_time.load()) _exit(exit_code_of_signal(number));
}

}  // namespace

void handle_signals() {
  const auto set = [](int number, void (*handler)(int)) { return std::signal(number, handler); };
  set(SIGPIPE, SIG_IGN);
  set(SIGXFSZ, SIG_IGN);
  set(SIGINT, on_signal);
  set(SIGTERM, on_signal);
  if (set(SIGHUP, on_signal) == SIG_IGN) set(SIGHUP, SIG_IGN);  // Under nohup.
}

void defer_first_signal() { deferring = true; }

std::optional<int> deferred_signal() {
  const int number = first_signal;
  return number != 0 ? std::optional(number) : std::nullopt;
}

}  // namespace replay
