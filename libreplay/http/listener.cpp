#include "http/listener.hpp"

#include "base/error.hpp"
#include "http/url.hpp"

namespace replay {

Listener::Listener(const Executor& executor, const std::string& host, uint16_t port)
    : acceptor_(executor) {
  try {
    asio::ip::tcp::resolver resolver(executor);
    const asio::ip::tcp::endpoint wanted = *resolver.resolve(host, std::to_string(port)).begin();
    acceptor_.open(wanted.protocol());
    acceptor_.set_option(asio::socket_base::reuse_address(true));
    acceptor_.bind(wanted);
    acceptor_.listen(65'535);
  } catch (const boost::system::system_error& error) {
    fail("cannot listen on {} port {}: {}; choose another --host or --port (0 takes a free one)",
         host, port, error.code().message());
  }
}

std::string Listener::url() const {
  return "http://" +
         Url{.host = address().address().to_string(), .port = address().port()}.authority();
}

void Listener::start(std::function<Task<>(Socket)> talk) {
  spawn(acceptor_.get_executor(), accept(std::move(talk)));
}

void Listener::close() {
  boost::system::error_code ignored;
  std::ignore = acceptor_.close(ignored);
}

Task<> Listener::accept(std::function<Task<>(Socket)> talk) {
  Timer pause(acceptor_.get_executor());
  while (acceptor_.is_open()) {
    Socket socket(acceptor_.get_executor());
    const auto [error] = co_await acceptor_.async_accept(socket, awaited);
    if (error) {  // Out of descriptors, most likely. The client waits in the backlog.
      co_await sleep_until(pause, Clock::now() + 10ms);
    } else {
      spawn(acceptor_.get_executor(), talk(std::move(socket)));
    }
  }
}

}  // namespace replay
