#pragma once

#include <memory>

#include "dispatch/job.hpp"

namespace replay {

/// Sends a job's rows at their due times, whatever became of earlier ones, on threads of its own.
class Dispatcher {
 public:
  /// Builds the first requests and opens their connections. Nothing is sent before `start`.
  explicit Dispatcher(const Job& job);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher();

  /// The first row is due at `anchor`.
  void start(Anchor anchor);
  /// Waits up to `patience` and returns whether every request has ended and no more will start.
  bool wait(Nanos patience);
  /// Starts no more requests, and cancels those in flight.
  void stop();

  [[nodiscard]] const Tally& tally() const;
  /// Rows that are due and held back by the cap.
  [[nodiscard]] size_t waiting() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace replay
