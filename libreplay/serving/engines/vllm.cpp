#include <algorithm>

#include "serving/engines/stepped.hpp"

namespace replay::serving {
namespace {

/// vLLM V1 has no phases: each step spends one budget of tokens, first on the running requests and
/// then on the waiting ones.
class VllmBatcher : public Batcher {
 public:
  void plan(SteppedWorker& worker, Nanos now) override {
    const Deployment& deployment = worker.deployment;
    budget_ = deployment.batch_tokens;
    longest_chunk_ = deployment.long_prefill_tokens > 0 ? deployment.long_prefill_tokens : budget_;
    if (!continue_running(worker, now)) return;
    start_arrived(worker, now);
    admit_waiting(worker, now);
  }

 private:
  [[nodiscard]] uint32_t chunk_of(uint32_t tokens_left) const {
    return std::min({tokens_left, budget_, longest_chunk_});
  }

  /// The place of the last to start or, by priority, of the least urgent that came last.
  static size_t choose_victim(const SteppedWorker& worker) {
    const std::vector<Request*>& running = worker.running;
    if (worker.deployment.queue_order != QueueOrder::priority) return running.size() - 1;
    const auto key = [&](const Request* one) { return std::pair(worker.rank_of(*one), one->id); };
    return static_cast<size_t>(std::ranges::max_element(running, {}, key) - running.begin());
  }

  /// Returns whether it preempted nobody.
  bool continue_running(SteppedWorker& worker, Nanos now) {
    const size_t before = worker.running.size();
    for (size_t next = 0; next < worker.running.size() && budget_ > 0;) {
      Request& request = *worker.running[next++];
      if (request.loaded > now) continue;
      const uint32_t chunk = chunk_of(worker.tokens_wanted(request));
      bool is_running = true;
      while (is_running && !worker.schedule(request, chunk)) {
        const size_t victim = choose_victim(worker);
        is_running = worker.running[victim] != &request;
        budget_ += worker.preempt(*worker.running[victim]);
        if (victim < next) --next;
      }
      if (is_running) budget_ -= chunk;
    }
    return worker.running.size() == before;
  }

  /// Each has the pages for its first step, which computes the prompt's last token again.
  void start_arrived(SteppedWorker& worker, Nanos now) {
    for (Request* request = nullptr; budget_ > 0 && (request = worker.take_in(now)) != nullptr;
         --budget_)
      worker.schedule(*request, 1);
  }

  void admit_waiting(SteppedWorker& worker, Nanos now) {
    const Deployment& deployment = worker.deployment;
    // However urgent, a waiting request never preempts.
    for (size_t place = 0; !worker.waiting.empty() && budget_ > 0 &&
                           worker.running.size() < deployment.max_running;) {
      place = worker.next_to_admit(worker.waiting, place);
      if (place == worker.waiting.size()) return;
      if (worker.waiting[place]->leg == Leg::decode) {
        if (!worker.make_room(worker.waiting, place, 0)) return;
        continue;  // It takes no budget and no place until its KV cache has arrived.
      }
      const uint32_t known = worker.waiting[place]->known_tokens();
      const Hit hit = worker.look_up(*worker.waiting[place]);
      const uint32_t chunk = chunk_of(known - hit.tokens);
      // It is a check and no reservation, and leaves out the reply.
      const uint32_t must_fit =
          deployment.admission == Admission::prompt ? known : hit.tokens + chunk;
      if (worker.pages_needed(hit, must_fit) > worker.pool.free_pages()) return;
      Request& request = worker.admit(place, hit, now);
      if (request.loaded > now) continue;  // It holds its blocks, and others pass it.
      worker.schedule(request, chunk);
      budget_ -= chunk;
    }
  }

  uint32_t budget_ = 0;
  uint32_t longest_chunk_ = 0;
};

}  // namespace

std::unique_ptr<Batcher> make_vllm_batcher() { return std::make_unique<VllmBatcher>(); }

}  // namespace replay::serving
