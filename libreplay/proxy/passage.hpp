// The way of one request through the proxy, and of its response.
#pragma once

#include "http/pool.hpp"
#include "proxy/tap.hpp"

namespace replay {

struct Upstream {
  Upstream(const Executor& executor, Target server)
      : target(std::move(server)), pool(executor, target) {}

  Target target;
  Pool pool;
  Clock::time_point quiet_until;  // A warning that it cannot be reached is not repeated before.
};

/// A client's connection, and what lasts from one of its requests to the next.
struct ProxyClient {
  explicit ProxyClient(Socket socket);

  /// Closes both connections, so that the server stops generating.
  void leave();
  /// Closes a connection that has been idle, or has been opening, for too long.
  void check_time(Clock::time_point now);

  Connection connection;
  std::shared_ptr<Connection> upstream;  // Of the request in flight.
  std::string unread;                    // The start of a request that came behind the last one.
  Clock::time_point deadline = Clock::time_point::max();
  bool is_idle = true;
  bool has_left = false;
};

/// Waits for the client's next request, and forwards it once. Returns whether the connection can
/// carry another. Throws a TransportError only if the client has left.
Task<bool> pass_one_request(ProxyClient& client, Upstream& upstream, Tap& tap, uint64_t call);

}  // namespace replay
