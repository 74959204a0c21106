#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "serving/worker.hpp"

namespace replay::serving {

class SteppedWorker;

/// An engine's rule for what its next step computes. Each has a file in engines/.
class Batcher {
 public:
  virtual ~Batcher() = default;
  /// Admits, preempts and schedules the worker's requests.
  virtual void plan(SteppedWorker& worker, Nanos now) = 0;
};

std::unique_ptr<Batcher> make_vllm_batcher();
std::unique_ptr<Batcher> make_sglang_batcher();

/// A worker that runs an engine's step loop: its queue, its memory, and the step that it computes.
class SteppedWorker final : public Worker {
 public:
  SteppedWorker(const Deployment& settings, const StepTime& step_time, Counts& counts);

  void receive(Request& request) override;
  void remove(Request& request) override;
  /// Returns when the step ends or, if there is nothing to compute, when a load from host memory
  /// does.
  Nanos plan(Nanos now) override;
  void wake(Nanos now, std::vector<Request*>& notable) override;
  [[nodiscard]] bool is_in_step() const override { return in_step_; }
  [[nodiscard]] std::optional<Nanos> token_time(const Request& request,
                                                uint32_t count) const override;
  [[nodiscard]] Hit look_up(const Request& request) const override;
  void add_to(Gauges& gauges) const override;

  // For batchers.
  /// The free pages that it takes to start a request, and to hold this many of its tokens.
  [[nodiscard]] uint64_t pages_needed(const Hit& hit, uint32_t tokens) const;
  /// The place of the first waiting request from `place` on whose adapter fits into the batch. The
  /// others keep their places, whatever their priority. It is the queue's size if there is none.
  [[nodiscard]] size_t next_to_admit(size_t place) const;
  /// Starts the waiting request in this place, with pages for its hit. There are enough of them.
  Request& admit(size_t place, const Hit& hit, Nanos now);
  /// Puts the next tokens of a running request into the step, if there are pages for them.
  bool schedule(Request& request, uint32_t tokens);
  /// Takes away its pages and its part of the step, and puts it back into the queue. Returns the
  /// tokens that it had in the step.
  uint32_t preempt(Request& request);
  /// Lower for a more urgent request. Equal for all, unless the queue is by priority.
  [[nodiscard]] int64_t rank_of(const Request& request) const;
  /// The step cannot end before its loads from host memory have.
  void await_loads() { awaits_loads_ = true; }
  [[nodiscard]] uint32_t pages_for(uint32_t tokens) const {
    return (tokens + deployment.page_size - 1) / deployment.page_size;
  }

  const Deployment& deployment;
  BlockPool pool;
  std::optional<BlockPool> host;  // It gets a copy of all that the GPU caches.
  std::deque<Request*> waiting;
  std::vector<Request*> running;  // In order of admission.

 private:
  struct Work {
    Request* request;
    uint32_t tokens;
  };

  void enqueue(Request& request, bool was_preempted);
  void end_prefill_round(Request& request);
  /// Frees a running request's pages, after caching this many of its tokens.
  void free_pages_of(Request& request, uint32_t cached_tokens);

  const StepTime& step_time_;
  Counts& counts_;
  std::unique_ptr<Batcher> batcher_;
  std::vector<Request*> latecomers_;  // They came after the next step was planned.
  std::vector<Work> step_;
  StepSize size_;
  bool has_seen_adapter_ = false;
  bool in_step_ = false;
  bool awaits_loads_ = false;
  Nanos loads_end_{};  // They take turns.
};

}  // namespace replay::serving
