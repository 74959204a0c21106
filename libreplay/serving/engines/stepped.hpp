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
  /// After it has planned a step in which all running requests decode: whether it would go on
  /// planning the same one for as long as no request comes or ends, and there are pages.
  [[nodiscard]] virtual bool would_repeat(const SteppedWorker& /*worker*/) const { return true; }
  /// That many such steps were made without it.
  virtual void note_repeats(size_t /*steps*/) {}
};

std::unique_ptr<Batcher> make_vllm_batcher();
std::unique_ptr<Batcher> make_sglang_batcher();

/// What the workers of a cluster share.
struct Shared {
  const Deployment deployment;
  const StepTime step_time{};
  const Rivals rivals;
  Counts counts;
  Notices notices;
};

/// A worker that runs an engine's step loop: its queue, its memory, and the step that it computes.
class SteppedWorker final : public Worker {
 public:
  using Queue = std::deque<Request*>;

  SteppedWorker(Shared& shared, uint64_t kv_tokens);

  void receive(Request& request) override;
  void remove(Request& request) override;
  /// Returns when the step ends or, if there is nothing to compute, when a load from host memory
  /// does.
  Nanos plan(Nanos now) override;
  void wake(Nanos now) override;
  std::optional<Nanos> repeat_step(Nanos now, Nanos until) override;
  [[nodiscard]] Nanos time_of_repeats() const override;
  [[nodiscard]] bool is_in_step() const override { return in_step_; }
  [[nodiscard]] std::optional<Nanos> token_time(const Request& request, uint32_t count) override;
  [[nodiscard]] Hit look_up(const Request& request) override;
  void count_until(Nanos /*now*/) override { catch_up(); }
  void add_to(Gauges& gauges) override;

  // For batchers.
  /// The free pages that it takes to start a request, and to hold this many of its tokens.
  [[nodiscard]] uint64_t pages_needed(const Hit& hit, uint32_t tokens) const;
  /// The place in `queue` of the first request from `place` on whose adapter fits into the batch.
  /// The others keep their places, whatever their priority. It is the queue's size if there is
  /// none.
  [[nodiscard]] size_t next_to_admit(const Queue& queue, size_t place) const;
  /// Starts the waiting request in this place, with pages for its hit. There are enough of them.
  Request& admit(size_t place, const Hit& hit, Nanos now);
  /// Gives the decode leg in this place of `queue` the pages for its KV cache, if `spare_pages` are
  /// then still free. Returns whether it did.
  bool make_room(Queue& queue, size_t place, uint64_t spare_pages);
  /// Lets the first decode leg run whose KV cache is here. Null if none can.
  Request* take_in(Nanos now);
  /// What a running request would put into a step with no budget: the rest of its prompt, or its
  /// last token and its drafts.
  [[nodiscard]] uint32_t tokens_wanted(const Request& request) const {
    return request.is_decoding ? 1 + drafts_ : request.tokens_to_compute();
  }
  /// How many tokens it would have computed after a step with this many of them.
  [[nodiscard]] uint32_t computed_after(const Request& request, uint32_t tokens) const;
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
  Queue waiting;
  std::vector<Request*> running;  // In order of admission.
  // A decode leg goes through these three. In vLLM, `waiting` stands for the first.
  Queue awaiting_room;
  std::vector<Request*> receiving;
  Queue arrived;

 private:
  struct Work {
    Request* request;
    uint32_t tokens;
    uint32_t advance;  // Fewer than `tokens` if drafts will be rejected.
  };

  void enqueue(Request& request, bool was_preempted);
  void plan_step(Nanos now);
  /// Adds a request's part to `size_`, or with a `sign` of -1 takes it away.
  void resize_step(const Work& work, int sign);
  void note_reach();
  /// Counts a step's time by the fit and by its rivals, and returns the one that the run goes by.
  [[nodiscard]] Nanos weigh_rivals(StepSize size, Nanos fitted);
  /// How often the step that was just planned can be repeated with nothing to decide.
  [[nodiscard]] uint32_t count_repeats() const;
  /// Gives the requests the tokens and the pages of the repeated steps.
  void catch_up();
  void add_tokens(Request& request, uint32_t count, Nanos now);
  void end_prefill_round(Request& request);
  /// Frees a running request's pages, after caching this many of its tokens.
  void free_pages_of(Request& request, uint32_t cached_tokens);

  Shared& shared_;
  Counts& counts_ = shared_.counts;
  const uint32_t drafts_ = deployment.drafts();
  std::unique_ptr<Batcher> batcher_;
  std::vector<Request*> latecomers_;  // They came after the next step was planned.
  std::vector<Work> step_;
  StepSize size_;
  Nanos length_{};  // Of the step.
  uint32_t repeats_left_ = 0;
  std::vector<Nanos> repeat_ends_;  // Of the steps that the requests do not show yet.
  std::vector<Request*> pinned_;
  bool has_seen_adapter_ = false;
  bool in_step_ = false;
  bool awaits_loads_ = false;
  Nanos loads_end_{};  // They take turns.
};

}  // namespace replay::serving
