#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/limits.hpp"
#include "http/arrival.hpp"
#include "http/asio.hpp"
#include "http/poller.hpp"
#include "http/target.hpp"
#include "http/transport_error.hpp"

namespace replay {

/// The bytes of a request: `start` and then, for a long body, pieces that are made as they are
/// sent.
struct Outgoing {
  /// Making and writing so much takes some 0.1 ms, and then other requests get their turn.
  static constexpr size_t piece_bytes = 128 * limits::kibibyte;

  std::string start;
  size_t first_step = 0;  // Those before it are in `start`.
  size_t steps = 0;
  /// Appends from a step on until the string has about so many bytes, and returns the next step.
  std::function<size_t(std::string& out, size_t step, size_t bytes)> append;
};

/// What one read brought.
struct Received {
  std::string_view bytes;     // Valid until this thread's next read. Empty: the peer closed.
  Clock::time_point arrived;  // When the newest of the bytes reached the kernel, if known.
  Clock::time_point read;
};

/// A TCP connection, with TLS if its target has it. Failures throw a TransportError, and so does
/// whatever is under way when `close` is called. Hold it in a shared_ptr.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  explicit Connection(const Executor& executor) : connecting_(executor), socket_(executor) {}
  /// A server's side.
  explicit Connection(Socket accepted);

  Task<> open(const Target& target);
  void close();

  Task<> write(std::string_view bytes);
  /// Writes what fits now and the rest in the background, so that the caller can read meanwhile: a
  /// server may answer 413 and close before it has read the body. A failure shows on reading.
  void send(std::shared_ptr<const Outgoing> request);
  [[nodiscard]] bool is_sending() const { return sending_; }

  Task<Received> receive();
  /// Visits each read until the visitor returns false, or has been shown that the peer closed.
  using Visitor = std::function<bool(const Received&)>;
  Task<> receive_while(Visitor visit);
  /// Since when the bytes of the latest read were known to be waiting.
  [[nodiscard]] Clock::time_point readable_since() const { return socket_.readable_since(); }
  /// A busy thread reads urgent connections before all others.
  void set_urgent(bool is_urgent) { socket_.set_urgent(is_urgent); }

  /// Calls `on_end` when the peer closes or the connection fails, even if nobody is reading.
  void watch_end(std::function<void()> on_end) { socket_.watch_end(std::move(on_end)); }

  /// For a connection with no request: whether the peer has neither closed it nor sent anything.
  bool is_quiet();
  /// Whether the peer's kernel has yet to acknowledge some of what was written.
  bool has_unacknowledged_bytes();

 private:
  void adopt_connected();
  Task<> open_tunnel(const Target& target);
  Task<> start_tls(const Target& target);
  Task<> write_raw(std::string_view bytes);
  Task<> write_quietly(std::shared_ptr<Connection> self, std::shared_ptr<const Outgoing> request);
  /// Nothing if no data is there.
  std::optional<Received> try_receive();
  std::optional<Received> try_receive_raw();

  Socket connecting_;  // Asio makes the connection, and then hands it over.
  PolledSocket socket_;
  std::optional<TlsSession> tls_;
  std::optional<ClockPair> sent_;  // When the latest request was.
  bool tls_ready_ = false;
  bool tls_closed_ = false;
  bool sending_ = false;
};

}  // namespace replay
