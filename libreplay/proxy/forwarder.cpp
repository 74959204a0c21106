#include "proxy/forwarder.hpp"

#include <set>

#include <boost/asio/executor_work_guard.hpp>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/signals.hpp"
#include "base/system.hpp"
#include "http/listener.hpp"
#include "proxy/heads.hpp"
#include "proxy/passage.hpp"

namespace replay {

class Forwarder::Loop {
 public:
  Loop(const std::string& host, uint16_t port, Target upstream, Tap& tap)
      : tap_(tap),
        listener_(context_.get_executor(), host, port),
        upstream_(context_.get_executor(), std::move(upstream)) {
    const Target& target = upstream_.target();
    const auto own = listener_.address();
    const auto theirs = asio::ip::make_address(target.address);
    if (own.port() == target.url.port &&
        (own.address() == theirs || (theirs.is_loopback() && (own.address().is_unspecified() ||
                                                              target.url.host == "localhost"))))
      fail("--upstream: {} is the proxy itself; give the server's URL, or another --port",
           target.url.shown());
  }

  [[nodiscard]] std::string url() const { return listener_.url(); }

  void run() {
    constexpr Nanos grace_period = 3s;
    sharpen_timers();
    listener_.start([this](Socket socket) { return talk(std::move(socket)); });
    while (!deferred_signal()) serve_a_while();
    listener_.close();
    const Clock::time_point last_moment = Clock::now() + grace_period;
    while (!clients_.empty() || !tap_.hand_over()) {
      for (ProxyClient* client : clients_) {
        if (client->is_idle || Clock::now() > last_moment) client->leave();
      }
      serve_a_while();
    }
  }

 private:
  void serve_a_while() {
    const auto keeps_running = asio::make_work_guard(context_);
    context_.restart();
    context_.run_for(50ms);
    tap_.hand_over();
    const Clock::time_point now = Clock::now();
    upstream_.check_time(now);
    constexpr Nanos longest_idle = 10min;
    for (ProxyClient* client : clients_) {
      if (now - client->awaits_head_since.value_or(now) > longest_idle) client->leave();
    }
  }

  Task<> talk(Socket socket) {
    std::optional<ProxyClient> client;
    try {
      client.emplace(std::move(socket));
      if (clients_.size() < limits::proxy_connections) {
        clients_.insert(&*client);
        for (bool is_open = true; is_open;)
          is_open = co_await pass_one_request(*client, upstream_, tap_, ++calls_);
      } else {
        const std::string refusal =
            proxy_error(503, fmt::format("it is at its limit of {} connections",
                                         format_count(limits::proxy_connections)));
        co_await client->connection.write(refusal);
      }
    } catch (const TransportError&) {  // NOLINT(bugprone-empty-catch): the client has left
    }
    if (client) clients_.erase(&*client);
  }

  Tap& tap_;
  uint64_t calls_ = 0;
  std::set<ProxyClient*> clients_;
  asio::io_context context_{1};
  Listener listener_;
  Upstream upstream_;
};

Forwarder::Forwarder(const std::string& host, uint16_t port, Target upstream, Tap& tap)
    : loop_(std::make_unique<Loop>(host, port, std::move(upstream), tap)) {}

Forwarder::~Forwarder() = default;

std::string Forwarder::url() const { return loop_->url(); }

void Forwarder::run() { loop_->run(); }

}  // namespace replay
