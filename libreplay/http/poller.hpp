#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/intrusive/list.hpp>

#include "base/limits.hpp"
#include "http/asio.hpp"

namespace replay {

class Poller;

/// While one exists, the poller watches its sockets and keeps its event loop running.
class PollerGuard {
 public:
  explicit PollerGuard(Poller& poller);
  PollerGuard(const PollerGuard&) = delete;
  PollerGuard& operator=(const PollerGuard&) = delete;
  ~PollerGuard();

 private:
  Poller& poller_;
};

/// An open socket. Its event loop's Poller wakes the coroutines that wait to read or write it.
class PolledSocket : public boost::intrusive::list_base_hook<
                         boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  /// Returns whether it wants to be called again. It must not destroy the socket.
  using Reader = std::function<bool()>;

  explicit PolledSocket(const Executor& executor);
  PolledSocket(const PolledSocket&) = delete;
  PolledSocket& operator=(const PolledSocket&) = delete;
  ~PolledSocket();

  /// Takes over a connected socket. Returns 0, or the errno for which it could not.
  [[nodiscard]] int adopt(int descriptor);
  /// Wakes whoever waits, to find that the descriptor is -1.
  void close();
  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// Calls `reader` whenever there may be something to read. It must call `note_drained` when it
  /// has read all that there was, since the kernel tells only of new data.
  Task<> read_while(Reader reader);
  void note_drained() { is_readable_ = has_ended_; }
  /// From now on it is always readable.
  void note_end() { is_readable_ = has_ended_ = true; }
  /// Calls `on_end` when the peer closes or the connection fails, even if nobody is reading.
  void watch_end(std::function<void()> on_end);
  /// When the poller learnt of the oldest data that is unread.
  [[nodiscard]] Clock::time_point readable_since() const { return readable_since_; }
  /// An urgent socket is read before all others, however long they have waited.
  void set_urgent(bool is_urgent) { is_urgent_ = is_urgent; }

  /// Shared by all sockets of the event loop: thousands of streams then cost no memory for it.
  [[nodiscard]] std::span<char> read_buffer() const;

  /// For a write that would have blocked.
  Task<> until_writable();

 private:
  friend class Poller;

  void close_descriptor();

  Poller& poller_;
  int descriptor_ = -1;
  bool is_readable_ = false;
  bool has_ended_ = false;
  bool is_urgent_ = false;
  Clock::time_point readable_since_;
  Reader reader_;
  std::function<void()> on_end_;
  std::optional<PollerGuard> end_guard_;
  // Timers that never expire: cancelling one resumes its coroutine.
  Timer reading_;
  Timer writing_;
};

/// Watches the connections of one event loop, with an epoll set of its own. Asio could, but it arms
/// epoll anew for each wait, which was a twelfth of the client's CPU, and has no order of urgency.
class Poller : public asio::execution_context::service {
 public:
  // NOLINTNEXTLINE(bugprone-throwing-static-initialization): its constructor is empty
  static inline asio::execution_context::id id;  // How Asio finds it.

  explicit Poller(asio::io_context& context);

 private:
  friend class PolledSocket;
  friend class PollerGuard;
  using Queue = boost::intrusive::list<PolledSocket, boost::intrusive::constant_time_size<false>>;

  void shutdown() override { is_shut_down_ = true; }
  /// Makes sure that `take_turn` is called when there is something to do.
  void schedule();
  void take_turn();
  void collect_events();
  void enqueue(PolledSocket& socket);

  asio::posix::basic_stream_descriptor<Executor> epoll_;
  std::vector<char> read_buffer_ = std::vector<char>(64 * limits::kibibyte);
  Queue urgent_;
  Queue others_;
  size_t guards_ = 0;
  bool is_asleep_ = false;  // Asio is to tell us when the epoll set has an event.
  bool has_turn_coming_ = false;
  bool is_shut_down_ = false;
};

}  // namespace replay
