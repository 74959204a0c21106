#include "http/poller.hpp"

#include <array>

#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.hpp"
#include "http/transport_error.hpp"

namespace replay {
namespace {

/// After so many reads, timers and newly urgent sockets get their turn. They take some 0.2 ms.
constexpr int reads_in_a_turn = 24;

}  // namespace

PollerGuard::PollerGuard(Poller& poller) : poller_(poller) {
  ++poller_.guards_;
  poller_.schedule();
}

PollerGuard::~PollerGuard() {
  boost::system::error_code ignored;
  if (--poller_.guards_ == 0 && poller_.is_asleep_ && !poller_.is_shut_down_)
    std::ignore = poller_.epoll_.cancel(ignored);
}

Poller::Poller(asio::io_context& context) : service(context), epoll_(context.get_executor()) {
  const int descriptor = epoll_create1(EPOLL_CLOEXEC);
  if (descriptor < 0) {
    throw TransportError(
        TransportError::Kind::client,
        fmt::format("cannot watch connections: {} on the client; raise `ulimit -n`",
                    errno_text(errno)));
  }
  epoll_.assign(descriptor);
}

void Poller::schedule() {
  if (has_turn_coming_) return;
  if (!urgent_.empty() || !others_.empty()) {
    has_turn_coming_ = true;
    asio::post(epoll_.get_executor(), [this] { take_turn(); });
  } else if (guards_ > 0 && !std::exchange(is_asleep_, true)) {
    epoll_.async_wait(asio::posix::descriptor_base::wait_read, [this](boost::system::error_code) {
      is_asleep_ = false;
      if (!has_turn_coming_) take_turn();
    });
  }
}

void Poller::take_turn() {
  has_turn_coming_ = true;  // A reader may begin another wait.
  collect_events();
  for (int reads = 0; reads < reads_in_a_turn; ++reads) {
    Queue& queue = urgent_.empty() ? others_ : urgent_;
    if (queue.empty()) break;
    PolledSocket& socket = queue.front();
    queue.pop_front();
    const bool wants_more = socket.reader_();
    socket.unlink();
    if (!wants_more) {
      socket.reader_ = nullptr;
      socket.reading_.cancel();
    } else if (socket.is_readable_) {
      others_.push_back(socket);  // Even if urgent, or one endless reply would starve the rest.
    }
  }
  has_turn_coming_ = false;
  schedule();
}

void Poller::collect_events() {
  constexpr uint32_t ends = EPOLLRDHUP | EPOLLHUP | EPOLLERR;
  std::array<epoll_event, 512> events;  // NOLINT(*-member-init): written before read
  const int count = epoll_wait(epoll_.native_handle(), events.data(), events.size(), 0);
  if (count <= 0) return;
  const Clock::time_point now = Clock::now();
  for (const epoll_event& event : std::span(events).first(static_cast<size_t>(count))) {
    auto& socket = *static_cast<PolledSocket*>(event.data.ptr);
    if (!socket.is_readable_) socket.readable_since_ = now;
    if ((event.events & EPOLLIN) != 0) socket.is_readable_ = true;
    if ((event.events & ends) != 0) {
      socket.note_end();
      if (socket.on_end_) socket.on_end_();
    }
    if ((event.events & (EPOLLOUT | ends)) != 0) socket.writing_.cancel();
    enqueue(socket);
  }
}

void Poller::enqueue(PolledSocket& socket) {
  if (socket.is_readable_ && socket.reader_ && !socket.is_linked())
    (socket.is_urgent_ ? urgent_ : others_).push_back(socket);
}

PolledSocket::PolledSocket(const Executor& executor)
    : poller_(asio::use_service<Poller>(executor.context())),
      reading_(executor, Clock::time_point::max()),
      writing_(executor, Clock::time_point::max()) {}

PolledSocket::~PolledSocket() { close_descriptor(); }

int PolledSocket::adopt(int descriptor) {
  descriptor_ = descriptor;
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data{.ptr = this}};
  const int result = epoll_ctl(poller_.epoll_.native_handle(), EPOLL_CTL_ADD, descriptor, &event);
  return result == 0 ? 0 : errno;
}

void PolledSocket::close_descriptor() {
  if (descriptor_ < 0) return;
  // Closing alone would leave it in the set while a child that is being started has a copy.
  epoll_ctl(poller_.epoll_.native_handle(), EPOLL_CTL_DEL, descriptor_, nullptr);
  ::close(std::exchange(descriptor_, -1));
}

void PolledSocket::close() {
  if (descriptor_ < 0) return;
  close_descriptor();
  note_end();
  writing_.cancel();
  if (!reader_) return;
  poller_.enqueue(*this);
  poller_.schedule();
}

Task<> PolledSocket::read_while(Reader reader) {
  reader_ = std::move(reader);
  poller_.enqueue(*this);
  const PollerGuard guard(poller_);
  co_await reading_.async_wait(awaited);
}

void PolledSocket::watch_end(std::function<void()> on_end) {
  on_end_ = std::move(on_end);
  end_guard_.emplace(poller_);
}

std::span<char> PolledSocket::read_buffer() const { return poller_.read_buffer_; }

Task<> PolledSocket::until_writable() {
  const PollerGuard guard(poller_);
  co_await writing_.async_wait(awaited);
}

}  // namespace replay
