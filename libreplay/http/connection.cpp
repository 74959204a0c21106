#include "http/connection.hpp"

#include <array>
#include <cstring>

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace replay {
namespace {

using Kind = TransportError::Kind;

constexpr size_t piece_bytes = 64 * limits::kibibyte;

[[noreturn]] void fail_with(int error, Kind kind, std::string_view action) {
  const std::string message = fmt::format("cannot {}: {}", action, errno_text(error));
  switch (error) {
    case EMFILE:
    case ENFILE: throw TransportError(Kind::client, message + " on the client; raise `ulimit -n`");
    case EADDRNOTAVAIL:
    case EADDRINUSE:
      throw TransportError(Kind::client, message +
                                             "; the client has no free port or no such address "
                                             "family (see net.ipv4.ip_local_port_range)");
    case ENOBUFS:
    case ENOMEM: throw TransportError(Kind::client, message + " on the client");
    case ETIMEDOUT:
      if (kind != Kind::broken) break;
      throw TransportError(kind, message +
                                     "; the server's machine stopped answering TCP without closing "
                                     "the connection, so check it and the network");
    default: break;
  }
  throw TransportError(kind, message);
}

/// When the newest data of `message` reached the kernel, on the wall clock.
std::optional<Nanos> stamp_of(msghdr& message) {
  const cmsghdr* control = CMSG_FIRSTHDR(&message);
  if (control == nullptr || control->cmsg_type != SCM_TIMESTAMPNS) return std::nullopt;
  timespec stamp{};
  std::memcpy(&stamp, CMSG_DATA(control), sizeof stamp);
  return std::chrono::seconds(stamp.tv_sec) + Nanos(stamp.tv_nsec);
}

}  // namespace

Connection::Connection(Socket accepted)
    : connecting_(std::move(accepted)), socket_(connecting_.get_executor()) {
  adopt_connected();
}

void Connection::adopt_connected() {
  const auto set = [&](int level, int option, int value) {
    setsockopt(connecting_.native_handle(), level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_TIMESTAMPNS, 1);
  // A long prefill is as silent as a peer that is gone, but a live peer's kernel answers probes.
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 15);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, 6);
  if (const int error = socket_.adopt(connecting_.release()))
    fail_with(error, Kind::client, "watch the connection");
}

Task<> Connection::open(const Target& target) {
  const asio::ip::tcp::endpoint peer(asio::ip::make_address(target.address),
                                     target.first_hop().port);
  boost::system::error_code error;
  std::ignore = connecting_.open(peer.protocol(), error);
  if (!error) std::tie(error) = co_await connecting_.async_connect(peer, awaited);
  // It may have been closed between the connect's end and now.
  if (!error && !connecting_.is_open()) error = asio::error::operation_aborted;
  if (error) {
    fail_with(error.value(), Kind::unreachable,
              fmt::format("connect to {}{}", target.proxy ? "the proxy " : "",
                          target.first_hop().authority()));
  }
  adopt_connected();
  if (!target.url.tls) co_return;
  if (target.proxy) co_await open_tunnel(target);
  co_await start_tls(target);
}

Task<> Connection::open_tunnel(const Target& target) {
  const std::string request = target.tunnel_request();
  co_await write_raw(request);
  MessageParser reply(MessageParser::Kind::response);
  while (reply.head() == nullptr) {
    const Received received = co_await receive();
    if (received.bytes.empty()) throw TransportError(Kind::unreachable, "the proxy hung up");
    reply.feed(received.bytes, [](std::string_view /*body*/) {});
  }
  const int status = reply.head()->status;
  if (status / 100 == 2) co_return;
  throw TransportError(status >= 500 ? Kind::unreachable : Kind::refused_setup,
                       fmt::format("the proxy refused a tunnel to {}: {} {}",
                                   target.url.authority(), status, status_text(status)));
}

Task<> Connection::start_tls(const Target& target) {
  TlsSession& tls = tls_.emplace(target.tls, target.url.host);
  tls.shake_hands("");
  for (bool done = false;;) {
    const std::string output = tls.take_output();
    co_await write_raw(output);
    if (done) break;
    const Received received = co_await receive();
    if (received.bytes.empty()) {
      throw TransportError(Kind::unreachable,
                           "the server hung up during the TLS handshake; if it speaks plain HTTP, "
                           "use http://");
    }
    done = tls.shake_hands(received.bytes);
  }
  tls_ready_ = true;
}

void Connection::close() {
  boost::system::error_code ignored;
  std::ignore = connecting_.close(ignored);
  socket_.close();
}

Task<> Connection::write(std::string_view bytes) {
  if (!tls_) co_await write_raw(bytes);
  while (tls_ && !bytes.empty()) {
    const std::string_view piece = bytes.substr(0, piece_bytes);
    bytes.remove_prefix(piece.size());
    tls_->encrypt(piece);
    const std::string output = tls_->take_output();
    co_await write_raw(output);
  }
}

Task<> Connection::write_raw(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        ::send(socket_.descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (errno == EAGAIN) {
      co_await socket_.until_writable();
    } else if (errno != EINTR) {
      fail_with(errno, Kind::broken, "write");
    }
  }
}

void Connection::send(std::shared_ptr<const Outgoing> request) {
  sending_ = true;
  sent_ = read_clocks();
  spawn(connecting_.get_executor(), write_quietly(shared_from_this(), std::move(request)));
}

Task<> Connection::write_quietly(std::shared_ptr<Connection> self,
                                 std::shared_ptr<const Outgoing> request) {
  try {
    co_await write(request->start);
    std::string piece;
    for (size_t step = request->first_step; step < request->steps; piece.clear()) {
      co_await yield(connecting_.get_executor());
      step = request->append(piece, step, Outgoing::piece_bytes);
      co_await write(piece);
    }
    self->sending_ = false;
  } catch (const TransportError&) {
    // With half a request sent, no reply may ever come. Wake the reader once it has had the rest.
    shutdown(socket_.descriptor(), SHUT_RD);
  }
}

Task<> Connection::receive_while(Visitor visit) {
  std::exception_ptr failure;
  // A plain function, not a coroutine: resuming one for every token cost a tenth of the CPU.
  PolledSocket::Reader reader = [&] {
    try {
      const auto received = try_receive();
      return !received || (visit(*received) && !received->bytes.empty());
    } catch (const TransportError&) {
      failure = std::current_exception();
      return false;
    }
  };
  co_await socket_.read_while(std::move(reader));
  if (failure) std::rethrow_exception(failure);
}

Task<Received> Connection::receive() {
  while (true) {
    PolledSocket::Reader only_wait = [] { return false; };
    co_await socket_.read_while(std::move(only_wait));
    if (const auto received = try_receive()) co_return *received;
  }
}

std::optional<Received> Connection::try_receive() {
  if (tls_closed_) return Received{"", Clock::now(), Clock::now()};
  auto received = try_receive_raw();
  if (!tls_ || !tls_ready_ || !received || received->bytes.empty()) return received;
  thread_local std::string plain;
  plain.clear();
  tls_closed_ = !tls_->decrypt(received->bytes, plain);
  if (tls_closed_) socket_.note_end();
  if (plain.empty() && !tls_closed_) return std::nullopt;
  received->bytes = plain;
  return received;
}

std::optional<Received> Connection::try_receive_raw() {
  const std::span<char> buffer = socket_.read_buffer();
  iovec space{buffer.data(), buffer.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(timespec))> control{};
  msghdr message{.msg_iov = &space,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  const ssize_t count = recvmsg(socket_.descriptor(), &message, MSG_DONTWAIT);
  if (count < 0 && errno == EINTR) return std::nullopt;
  if (count < std::ssize(buffer)) socket_.note_drained();
  if (count < 0 && errno == EAGAIN) return std::nullopt;
  if (count < 0) fail_with(errno, Kind::broken, "read");
  const ClockPair now = read_clocks();
  const auto stamp = stamp_of(message);
  if (count > 0) note_stamp(stamp.has_value());
  return Received{
      {buffer.data(), static_cast<size_t>(count)}, arrival_time(stamp, sent_, now), now.steady};
}

bool Connection::is_quiet() {
  try {
    return !try_receive();
  } catch (const TransportError&) {
    return false;
  }
}

bool Connection::has_unacknowledged_bytes() {
  int count = 0;
  return ioctl(socket_.descriptor(), SIOCOUTQ, &count) == 0 && count > 0;
}

}  // namespace replay
