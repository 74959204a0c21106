#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "http/connection.hpp"

namespace replay {

/// One thread's open connections to one server that carry no request.
class Pool {
 public:
  struct Idle {
    std::shared_ptr<Connection> connection;
    Clock::time_point since;
    bool used = false;  // It has carried a request.
  };

  Pool(Executor executor, const Target& target) : executor_(std::move(executor)), target_(target) {}

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const Executor& executor() const { return executor_; }

  /// The connection that was idle for the shortest time and still is open, if there is one.
  std::optional<Idle> take();
  void give_back(std::shared_ptr<Connection> connection);
  [[nodiscard]] bool is_empty() const { return idle_.empty(); }
  [[nodiscard]] bool is_opening() const { return !opening_.empty(); }

  /// Begins to open one more connection unless `wanted` are idle or opening; returns whether it
  /// did.
  bool grow_towards(size_t wanted);
  /// Closes those that a server would soon close by itself, and those that take too long to open.
  void drop_stale(Clock::time_point now);
  void close();

 private:
  Task<> open_spare();

  Executor executor_;
  const Target& target_;
  std::deque<Idle> idle_;  // Oldest first.
  std::vector<Idle> opening_;
  Clock::time_point retry_at_;
};

}  // namespace replay
