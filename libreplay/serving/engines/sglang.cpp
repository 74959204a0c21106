#include <algorithm>
#include <utility>

#include "serving/engines/stepped.hpp"

namespace replay::serving {
namespace {

// The share of their remaining output that is kept free for running requests.
constexpr double first_reserve = 0.7;
constexpr double least_reserve = 0.098;
constexpr double reserve_decay = (first_reserve - least_reserve) / 600;  // With each decode.

uint32_t output_left(const Request& request) {
  return std::min(request.output_tokens - request.generated, 4096U);
}

/// The longest hit first. Of the requests that would all compute the same first 32 tokens, one goes
/// ahead and the others to the back, where they will find them cached.
void sort_by_longest_prefix(SteppedWorker& worker) {
  constexpr uint32_t short_hit = 32;
  if (worker.waiting.size() > 128) return;
  BlockPool starts(UINT32_MAX, short_hit);
  std::vector<std::pair<int64_t, Request*>> ranked;
  ranked.reserve(worker.waiting.size());
  for (Request* request : worker.waiting) {
    int64_t hit = worker.look_up(*request).tokens;
    if (hit <= short_hit && request->prompt_tokens >= short_hit) {
      if (starts.match(request->tokens, 1).pages > 0) hit = -1;
      starts.remember(request->tokens, 1);
    }
    ranked.emplace_back(-hit, request);
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
  std::ranges::transform(ranked, worker.waiting.begin(),
                         [](const auto& entry) { return entry.second; });
}

/// SGLang prefills first: a step decodes only if no prefill batch can be formed.
class SglangBatcher : public Batcher {
 public:
  void plan(SteppedWorker& worker, Nanos now) override {
    if (worker.running.empty()) reserve_ = first_reserve;
    budget_ = worker.deployment.batch_tokens;
    if (worker.deployment.mixed_chunk) {
      budget_ -= std::min(decode(worker), budget_);
      prefill(worker, now);
    } else if (!prefill(worker, now)) {
      decode(worker);
    }
  }

 private:
  /// Returns whether it scheduled anything.
  bool prefill(SteppedWorker& worker, Nanos now) {
    const uint32_t budget = budget_;
    // Only one request is ever split, and none is admitted after it.
    if (!worker.running.empty() && !worker.running.back()->is_decoding) {
      Request& split = *worker.running.back();
      if (!schedule_chunk(worker, split, chunk_of(worker, split.tokens_to_compute())))
        return budget_ < budget;
    }
    if (worker.running.size() < full_at_) full_at_ = 0;
    if (full_at_ == 0 && !worker.waiting.empty()) admit_waiting(worker, now);
    return budget_ < budget;
  }

  void admit_waiting(SteppedWorker& worker, Nanos now) {
    const Deployment& deployment = worker.deployment;
    if (worker.running.size() >= deployment.max_running) return;
    if (deployment.queue_order == QueueOrder::lpm) sort_by_longest_prefix(worker);
    double reserved = 0;
    for (const Request* request : worker.running)
      reserved += output_left(*request) * (request->is_decoding ? reserve_ : 1);
    while (!worker.waiting.empty() && worker.running.size() < deployment.max_running) {
      const Request& first = *worker.waiting.front();
      const Hit hit = worker.look_up(first);
      const uint32_t chunk = chunk_of(worker, first.known_tokens() - hit.tokens);
      if (chunk == 0) return;
      const auto spare_pages = static_cast<double>(worker.pool.free_pages()) -
                               static_cast<double>(worker.pages_needed(hit, first.known_tokens()));
      if (!worker.running.empty() &&
          (spare_pages - 1) * deployment.page_size <= reserved + output_left(first)) {
        full_at_ = worker.running.size();
        return;
      }
      reserved += output_left(first);
      if (hit.from_host > 0) worker.await_loads();
      if (!schedule_chunk(worker, worker.admit_first(hit, now), chunk)) return;
    }
  }

  /// A prompt is split between two pages.
  [[nodiscard]] uint32_t chunk_of(const SteppedWorker& worker, uint32_t tokens_left) const {
    return tokens_left <= budget_ ? tokens_left : budget_ - (budget_ % worker.deployment.page_size);
  }

  /// Returns whether that was the request's last.
  bool schedule_chunk(SteppedWorker& worker, Request& request, uint32_t chunk) {
    if (chunk == 0 || !worker.schedule(request, chunk)) return false;
    budget_ -= chunk;
    return chunk == request.tokens_to_compute();
  }

  /// Returns how many requests it scheduled.
  uint32_t decode(SteppedWorker& worker) {
    reserve_ = std::max(reserve_ - reserve_decay, least_reserve);
    if (lacks_pages(worker)) retract(worker);
    uint32_t count = 0;
    for (Request* request : worker.running) {
      if (request->is_decoding && worker.schedule(*request, 1)) ++count;
    }
    return count;
  }

  static bool lacks_pages(const SteppedWorker& worker) {
    if (worker.running.size() <= worker.pool.free_pages()) return false;
    const auto needs_page = [&](const Request* request) {
      return request->is_decoding &&
             worker.pages_for(request->computed + 1) > request->hold.pages();
    };
    return std::cmp_greater(std::ranges::count_if(worker.running, needs_page),
                            worker.pool.free_pages());
  }

  void retract(SteppedWorker& worker) {
    do {
      Request* victim = std::ranges::min(worker.running, {}, [](const Request* request) {
        return std::pair(request->generated, -int64_t{request->prompt_tokens});
      });
      worker.preempt(*victim);
      worker.waiting.push_back(victim);
    } while (lacks_pages(worker));
    double made = 0;
    double allowed = 1;
    for (const Request* request : worker.running) {
      made += request->generated + 20;
      allowed += request->output_tokens;
    }
    reserve_ = std::min(made / allowed, 1.0);
    full_at_ = worker.running.size();
  }

  double reserve_ = first_reserve;
  uint32_t budget_ = 0;
  size_t full_at_ = 0;  // After a refusal, nobody is admitted until fewer than this many run.
};

}  // namespace

std::unique_ptr<Batcher> make_sglang_batcher() { return std::make_unique<SglangBatcher>(); }

}  // namespace replay::serving
