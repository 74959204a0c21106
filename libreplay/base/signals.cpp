#include "base/signals.hpp"

#include <array>
#include <csignal>
#include <utility>

#include <unistd.h>

#include "base/units.hpp"

namespace replay {
namespace {

std::atomic<bool> deferring = false;
std::atomic<int> first_signal = 0;
std::atomic<Clock::time_point> first_time = Clock::time_point::max();

/// A handler may not lock or allocate, so these are fixed slots: one for each file being written.
std::array<std::atomic<const char*>, 1024> files_to_remove;

[[noreturn]] void exit_on_signal(int number) {
  for (std::atomic<const char*>& slot : files_to_remove) {
    if (const char* path = slot.exchange(nullptr)) unlink(path);
  }
  _exit(exit_code_of_signal(number));
}

void on_signal(int number) {
  if (!deferring) exit_on_signal(number);
  int none = 0;
  if (first_signal.compare_exchange_strong(none, number)) first_time = Clock::now();
  // `timeout` and job launchers signal a process and then its group: that is one signal, not two.
  if (Clock::now() - 50ms > first_time.load()) exit_on_signal(number);
}

}  // namespace

void handle_signals() {
  const auto set = [](int number, void (*handler)(int)) { return std::signal(number, handler); };
  set(SIGPIPE, SIG_IGN);
  set(SIGXFSZ, SIG_IGN);
  // Each of the three blocks the others, so that none cuts the removal of files short.
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  const bool is_under_nohup = set(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!is_under_nohup) sigaction(SIGHUP, &action, nullptr);
}

void defer_first_signal() { deferring = true; }

std::optional<int> deferred_signal() {
  const int number = first_signal;
  return number != 0 ? std::optional(number) : std::nullopt;
}

RemovedOnSignal::RemovedOnSignal(std::string path) : path_(std::move(path)) {
  for (std::atomic<const char*>& slot : files_to_remove) {
    const char* vacant = nullptr;
    if (!slot.compare_exchange_strong(vacant, path_.c_str())) continue;
    slot_ = &slot;
    break;
  }
}

RemovedOnSignal::~RemovedOnSignal() {
  if (slot_ == nullptr || slot_->exchange(nullptr) != nullptr) return;
  // A handler on another thread is using the path, and will end the process.
  for (;;) pause();
}

}  // namespace replay
