#pragma once

#include <atomic>
#include <optional>
#include <string>

namespace replay {

constexpr int exit_code_of_signal(int number) { return 128 + number; }

/// Makes SIGINT, SIGTERM and SIGHUP end the process at once, and a closed pipe or a file-size limit
/// an error of the write that meets it.
void handle_signals();

/// From now on the first of those signals is only noted, so that results can be saved. A second one
/// still ends the process.
void defer_first_signal();

std::optional<int> deferred_signal();

/// While this object lives, a signal that ends the process first removes the file at `path`.
class RemovedOnSignal {
 public:
  explicit RemovedOnSignal(std::string path);
  RemovedOnSignal(const RemovedOnSignal&) = delete;
  RemovedOnSignal& operator=(const RemovedOnSignal&) = delete;
  ~RemovedOnSignal();

 private:
  std::string path_;
  std::atomic<const char*>* slot_ = nullptr;
};

}  // namespace replay
