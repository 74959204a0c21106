#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "serving/model.hpp"
#include "serving/request.hpp"

namespace replay::serving {

class Worker;

/// An engine's rule for what its next step computes. Each has a file in engines/.
class Batcher {
 public:
  virtual ~Batcher() = default;
  /// Admits, preempts and schedules the worker's requests.
  virtual void plan(Worker& worker, Nanos now) = 0;
};

std::unique_ptr<Batcher> make_vllm_batcher();
std::unique_ptr<Batcher> make_sglang_batcher();

/// A histogram of the times from a request's arrival to its first admission.
struct QueueTimes {
  static constexpr std::array bounds{0.001, 0.003, 0.01, 0.03, 0.1,  0.3,
                                     1.0,   3.0,   10.0, 30.0, 100.0};

  std::array<uint64_t, bounds.size()> within{};  // Cumulative.
  uint64_t count = 0;
  double seconds = 0;

  void add(Nanos wait);
};

/// What the workers of a cluster have done so far, all together.
struct Counts {
  uint64_t prompt_tokens = 0;
  uint64_t gpu_hit_tokens = 0;
  uint64_t cpu_hit_tokens = 0;
  uint64_t output_tokens = 0;
  uint64_t preemptions = 0;
  uint64_t loaded_back_tokens = 0;  // Also after a preemption.
  QueueTimes queue_times;
  Reach reach;
  double context_read = 0;  // The sum, over output tokens, of the context of their steps.
};

/// What a waiting request would not have to compute.
struct Hit {
  BlockPool::Match on_gpu;
  uint32_t from_host = 0;  // Tokens.
  uint32_t tokens = 0;     // In all.
};

/// One replica: its queue, its memory, and the step that it is computing.
class Worker {
 public:
  Worker(const Deployment& settings, const StepTime& step_time, Counts& counts);

  void receive(Request& request);
  /// Whether it waits or runs.
  void remove(Request& request);
  /// Returns when the step ends or, if there is nothing to compute, when a load from host memory
  /// does. Nanos::max() if it is idle.
  Nanos begin_step(Nanos now);
  /// Appends the requests that got their first token or their last.
  void end_step(Nanos now, std::vector<Request*>& notable);
  [[nodiscard]] bool is_in_step() const { return in_step_; }

  // For batchers and routers.
  [[nodiscard]] Hit look_up(const Request& request) const;
  /// The free pages that it takes to start a request, and to hold this many of its tokens.
  [[nodiscard]] uint64_t pages_needed(const Hit& hit, uint32_t tokens) const;
  /// Starts the first waiting request, with pages for its hit. There are enough of them.
  Request& admit_first(const Hit& hit, Nanos now);
  /// Puts the next tokens of a running request into the step, if there are pages for them.
  bool schedule(Request& request, uint32_t tokens);
  /// Takes away its pages. The caller puts it back into the queue.
  void preempt(Request& request);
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

  void end_prefill_round(Request& request);
  /// Frees a running request's pages, after caching this many of its tokens.
  void let_go(Request& request, uint32_t cached_tokens);

  const StepTime& step_time_;
  Counts& counts_;
  std::unique_ptr<Batcher> batcher_;
  std::vector<Request*> latecomers_;  // They came after the next step was planned.
  std::vector<Work> step_;
  StepSize size_;
  bool in_step_ = false;
  bool awaits_loads_ = false;
  Nanos loads_end_{};  // They take turns.
};

}  // namespace replay::serving
