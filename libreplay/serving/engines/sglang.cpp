#include <algorithm>
#include <utility>

#include "serving/engines/stepped.hpp"

namespace replay::serving {
namespace {

// The share of their remaining output that is kept free for running requests.
constexpr double first_reserve = 0.7;
constexpr double least_reserve = 0.098;
constexpr double reserve_decay = (first_reserve - least_reserve) / 600;  // With each decode.
/// A waiting request preempts only those whose priority differs from its own by more than this.
constexpr int64_t preemption_threshold = 10;
/// What a decode worker keeps free for each of its requests: num_reserved_decode_tokens.
constexpr uint32_t reserved_decode_tokens = 512;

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
    take_in_handovers(worker, now);
    budget_ = worker.deployment.batch_tokens;
    if (worker.deployment.mixed_chunk) {
      budget_ -= std::min(decode(worker), budget_);
      prefill(worker, now);
    } else if (!prefill(worker, now)) {
      decode(worker);
    }
  }

  /// While a request waits for the reserve to shrink, each step is another.
  [[nodiscard]] bool would_repeat(const SteppedWorker& worker) const override {
    if (worker.waiting.empty()) return true;
    return worker.deployment.queue_order != QueueOrder::priority &&
           (full_at_ > 0 || worker.running.size() >= worker.deployment.max_running);
  }

  void note_repeats(size_t steps) override {
    for (; steps > 0 && reserve_ > least_reserve; --steps) shrink_reserve();
  }

 private:
  void shrink_reserve() { reserve_ = std::max(reserve_ - reserve_decay, least_reserve); }

  /// What a decode worker does before each step.
  void take_in_handovers(SteppedWorker& worker, Nanos now) {
    const auto& queue = worker.awaiting_room;
    give_room(worker);
    // While a retracted request waits, no new one joins those that still run.
    const bool has_retracted = !queue.empty() && queue.front()->kv == Kv::swapped_out;
    if (has_retracted && !worker.running.empty() && worker.running.front()->is_decoding &&
        (worker.arrived.empty() || worker.arrived.front()->generated == 0))
      return;
    while (const Request* request = worker.take_in(now)) {
      full_at_ = 0;
      if (request->has_ended()) give_room(worker);  // Its one token was the prefill's.
    }
  }

  /// In order, and the first request that does not fit blocks those behind it.
  static void give_room(SteppedWorker& worker) {
    if (!worker.running.empty() && !worker.running.back()->is_decoding) return;
    while (!worker.awaiting_room.empty()) {
      const size_t others = worker.running.size() + worker.receiving.size() + worker.arrived.size();
      const uint64_t spare_pages =
          others == 0 ? 0 : (others + 1) * reserved_decode_tokens / worker.deployment.page_size;
      if (others >= worker.deployment.max_running ||
          !worker.make_room(worker.awaiting_room, 0, spare_pages))
        return;
    }
  }

  /// Returns whether it scheduled anything.
  bool prefill(SteppedWorker& worker, Nanos now) {
    const uint32_t budget = budget_;
    // Only one request is ever split, and none is admitted after it.
    if (!worker.running.empty() && !worker.running.back()->is_decoding) {
      Request& split = *worker.running.back();
      if (!schedule_chunk(worker, split, chunk_of(worker, split.tokens_to_compute())))
        return budget_ < budget;
    }
    if (worker.running.size() < full_at_ || worker.deployment.queue_order == QueueOrder::priority)
      full_at_ = 0;
    if (full_at_ == 0 && !worker.waiting.empty()) admit_waiting(worker, now);
    return budget_ < budget;
  }

  void admit_waiting(SteppedWorker& worker, Nanos now) {
    const Deployment& deployment = worker.deployment;
    const auto is_full = [&] { return worker.running.size() >= deployment.max_running; };
    if (is_full() && deployment.queue_order != QueueOrder::priority) return;
    if (deployment.queue_order == QueueOrder::lpm) sort_by_longest_prefix(worker);
    double reserved = 0;
    for (const Request* request : worker.running) reserved += reserve_for(*request);
    for (size_t place = 0;
         (place = worker.next_to_admit(worker.waiting, place)) < worker.waiting.size();) {
      const Request& next = *worker.waiting[place];
      Hit hit = worker.look_up(next);
      const uint32_t chunk = chunk_of(worker, next.known_tokens() - hit.tokens);
      if (chunk == 0) return;
      const auto tokens_short = [&] {
        const auto spare_pages = static_cast<double>(worker.pool.free_pages()) -
                                 static_cast<double>(worker.pages_needed(hit, next.known_tokens()));
        return reserved + output_left(next) - ((spare_pages - 1) * deployment.page_size);
      };
      if (is_full()) {
        const std::vector<Request*> victims = victims_for(worker, next, tokens_short());
        if (victims.empty()) return;
        for (Request* victim : victims) {  // They are less urgent, so they queue behind it.
          reserved -= reserve_for(*victim);
          budget_ += worker.preempt(*victim);
        }
        hit = worker.look_up(next);
      }
      if (worker.pool.held_pages() > 0 && tokens_short() >= 0) {
        full_at_ = worker.running.size();
        return;
      }
      reserved += output_left(next);
      if (hit.from_host > 0) worker.await_loads();
      if (!schedule_chunk(worker, worker.admit(place, hit, now), chunk)) return;
    }
  }

  [[nodiscard]] double reserve_for(const Request& request) const {
    return output_left(request) * (request.is_decoding ? reserve_ : 1);
  }

  /// Those that give up their places to an urgent request: the least urgent and latest first, at
  /// least one, and as many as it takes for their reserves to cover `tokens_short`. None if they
  /// cannot.
  [[nodiscard]] std::vector<Request*> victims_for(const SteppedWorker& worker,
                                                  const Request& urgent,
                                                  double tokens_short) const {
    std::vector<Request*> victims(worker.running.rbegin(), worker.running.rend());
    std::erase_if(victims, [&](const Request* request) {
      return !request->is_decoding ||
             worker.rank_of(*request) - worker.rank_of(urgent) <= preemption_threshold;
    });
    std::ranges::stable_sort(victims, {},
                             [&](const Request* one) { return -worker.rank_of(*one); });
    for (size_t count = 0; count < victims.size();) {
      tokens_short -= reserve_for(*victims[count++]);
      if (tokens_short < 0) victims.resize(count);
    }
    return tokens_short < 0 ? victims : std::vector<Request*>();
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

  /// Returns how many tokens it scheduled.
  uint32_t decode(SteppedWorker& worker) {
    shrink_reserve();
    if (lacks_pages(worker)) retract(worker);
    uint32_t count = 0;
    for (Request* request : worker.running) {
      const uint32_t tokens = worker.tokens_wanted(*request);
      if (request->is_decoding && worker.schedule(*request, tokens)) count += tokens;
    }
    return count;
  }

  static bool lacks_pages(const SteppedWorker& worker) {
    const uint64_t free = worker.pool.free_pages();
    if (worker.running.size() * (1 + worker.deployment.drafts()) <= free) return false;
    uint64_t needed = 0;
    for (const Request* request : worker.running) {
      if (!request->is_decoding) continue;
      const uint32_t end = worker.computed_after(*request, worker.tokens_wanted(*request));
      needed += std::max(worker.pages_for(end), request->hold.pages()) - request->hold.pages();
    }
    return needed > free;
  }

  /// It ignores priorities.
  void retract(SteppedWorker& worker) {
    do {
      Request* victim = std::ranges::min(worker.running, {}, [](const Request* request) {
        return std::pair(request->generated, -int64_t{request->prompt_tokens});
      });
      worker.preempt(*victim);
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
