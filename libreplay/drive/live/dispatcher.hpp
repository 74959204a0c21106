#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/secrets.hpp"
#include "base/text.hpp"
#include "drive/routes.hpp"
#include "http/target.hpp"
#include "protocol/prompter.hpp"
#include "record/record.hpp"
#include "schedule/scheduler.hpp"
#include "trace/trace.hpp"

namespace replay {

/// What the live driver plays, and against which servers.
struct Job {
  const Trace& trace;
  Scheduler& scheduler;
  Prompter& prompter;
  const BodyOptions& body;
  std::string run_id;
  const Routes& routes;
  std::span<const Target> targets;  // One for each server, with its address found.
  const Secrets& secrets;
  // These are called on the timed threads, so they must not block.
  std::function<void(const Dispatch&)> on_start;
  std::function<void(Record)> deliver;
};

/// The requests that have ended so far.
struct Tally {
  std::atomic<uint64_t> succeeded = 0;
  std::atomic<uint64_t> failed = 0;
  std::atomic<uint64_t> cancelled = 0;

  void count(const Record& record) {
    switch (record.outcome()) {
      case Outcome::succeeded: ++succeeded; break;
      case Outcome::cancelled: ++cancelled; break;
      case Outcome::failed: ++failed; break;
    }
  }
};

/// One instant on both clocks. Intervals come from the first, and all Unix times from this pair.
struct Anchor {
  Clock::time_point steady;
  Nanos unix_time{};
};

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
