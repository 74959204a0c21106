// The way of one request through the proxy, and of its response.
#pragma once

#include "proxy/tap.hpp"
#include "proxy/upstream.hpp"

namespace replay {

/// A client's connection, and what lasts from one of its requests to the next.
struct ProxyClient {
  explicit ProxyClient(Socket socket);

  /// Closes both connections, so that the server stops generating.
  void leave();

  Connection connection;
  std::shared_ptr<Connection> upstream;  // Of the request in flight.
  std::string unread;                    // The start of a request that came behind the last one.
  std::optional<Clock::time_point> awaits_head_since;
  bool is_idle = true;  // No byte of a request has come.
  bool has_left = false;
};

/// Waits for the client's next request, and forwards it once. Returns whether the connection can
/// carry another. Throws a TransportError only if the client has left.
Task<bool> pass_one_request(ProxyClient& client, Upstream& upstream, Tap& tap, uint64_t call);

}  // namespace replay
