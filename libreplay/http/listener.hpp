#pragma once

#include <functional>
#include <string>

#include "http/asio.hpp"

namespace replay {

/// The listening socket of one of our servers.
class Listener {
 public:
  /// Port 0 takes a free one. Throws an Error if it cannot listen.
  Listener(const Executor& executor, const std::string& host, uint16_t port);

  [[nodiscard]] std::string url() const;
  [[nodiscard]] asio::ip::tcp::endpoint address() const { return acceptor_.local_endpoint(); }
  /// From now on, each new connection gets a `talk` of its own on the event loop.
  void start(std::function<Task<>(Socket)> talk);
  void close();

 private:
  Task<> accept(std::function<Task<>(Socket)> talk);

  asio::basic_socket_acceptor<asio::ip::tcp, Executor> acceptor_;
};

}  // namespace replay
