#pragma once

#include <string>
#include <vector>

#include <sys/types.h>

namespace replay {

/// `replay stub` as a child process on a free loopback port. It shares no thread, descriptor limit
/// or memory with the client being rehearsed, and it dies with its parent, however that ends.
class StubProcess {
 public:
  /// Returns once it listens. Call it on the main thread.
  explicit StubProcess(const std::vector<std::string>& flags);
  StubProcess(const StubProcess&) = delete;
  StubProcess& operator=(const StubProcess&) = delete;
  ~StubProcess() { stop(); }

  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  void stop() const;

  pid_t pid_ = -1;
  std::string url_;
};

}  // namespace replay
