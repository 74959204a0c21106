#pragma once

#include <deque>
#include <string>

#include "http/pool.hpp"

namespace replay {

/// The one server behind the proxy, and the open connections to it.
class Upstream {
 public:
  Upstream(const Executor& executor, Target target)
      : target_(std::move(target)), pool_(executor, target_) {}

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const Executor& executor() const { return pool_.executor(); }

  /// Makes `connection` an open one, which may be closed meanwhile to give up. Returns why it could
  /// not, or "".
  Task<std::string> connect(std::shared_ptr<Connection>& connection, const bool& is_given_up);
  void give_back(std::shared_ptr<Connection> connection, bool carried_stream);
  /// Call it several times a second.
  void check_time(Clock::time_point now);

 private:
  Task<std::string> open(std::shared_ptr<Connection>& connection, const Target& target) const;

  Target target_;
  Pool pool_;
  /// llama.cpp closes a connection just after a stream, and does not say so. A request that met
  /// that could not be sent again, so such connections wait here until one has been seen to stay
  /// open.
  std::deque<Pool::Idle> on_trial_;
  bool keeps_open_after_streams_ = false;
  Clock::time_point quiet_until_;  // The warning that it cannot be reached is not repeated before.
};

}  // namespace replay
