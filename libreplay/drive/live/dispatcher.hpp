#pragma once

#include <memory>

#include "drive/live/job.hpp"

namespace replay {

/// The live driver: it sends what a job's scheduler says, when it says, on threads of its own.
/// `Scheduler::stop` ends it early.
class Dispatcher {
 public:
  /// Builds the first requests and opens their connections. Nothing is sent before `start`.
  explicit Dispatcher(const Job& job);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher();

  /// The schedule's times count from `anchor`.
  void start(Anchor anchor);
  /// Waits up to `patience` and returns whether every request has ended and no more will start.
  bool wait(Nanos patience);

  [[nodiscard]] const Tally& tally() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace replay
