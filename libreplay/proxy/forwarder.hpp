#pragma once

#include <memory>
#include <string>

#include "http/target.hpp"
#include "proxy/tap.hpp"

namespace replay {

/// Passes each request to one upstream and its response back, as the bytes come, and gives `tap`
/// copies of those that generate text.
class Forwarder {
 public:
  /// Listens, or throws an Error.
  Forwarder(const std::string& host, uint16_t port, Target upstream, Tap& tap);
  Forwarder(const Forwarder&) = delete;
  Forwarder& operator=(const Forwarder&) = delete;
  ~Forwarder();

  [[nodiscard]] std::string url() const;
  /// Serves on this thread until a deferred signal comes, and gives the requests in flight a few
  /// seconds more.
  void run();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace replay
