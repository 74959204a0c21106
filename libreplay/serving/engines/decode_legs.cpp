// How a decode worker takes over a request that another worker prefills.

#include <algorithm>

#include "serving/engines/stepped.hpp"

namespace replay::serving {

bool SteppedWorker::make_room(Queue& queue, size_t place, uint64_t spare_pages) {
  Request& request = *queue[place];
  const Hit hit = look_up(request);
  if (pages_needed(hit, request.known_tokens()) + spare_pages > pool.free_pages()) return false;
  queue.erase(queue.begin() + static_cast<ptrdiff_t>(place));
  pool.cache(request.hold, request.tokens, hit.on_gpu.pages);
  pool.grow(request.hold, pages_for(request.known_tokens()));
  request.computed = hit.on_gpu.pages * deployment.page_size;
  if (request.kv == Kv::swapped_out) {
    request.kv = Kv::arrived;
    arrived.push_front(&request);
    return true;
  }
  receiving.push_back(&request);
  shared_.notices.push_back({Notice::Kind::has_room, &request});
  return true;
}

Request* SteppedWorker::take_in(Nanos now) {
  if (arrived.empty() || running.size() >= deployment.max_running) return nullptr;
  const size_t place = next_to_admit(arrived, 0);
  if (place == arrived.size()) return nullptr;
  Request& request = *arrived[place];
  arrived.erase(arrived.begin() + static_cast<ptrdiff_t>(place));
  const bool is_vllm = deployment.engine == EngineKind::vllm;
  // SGLang's batcher looks for a prompt that it has split at the end.
  const bool has_split = !is_vllm && !running.empty() && !running.back()->is_decoding;
  running.insert(running.end() - (has_split ? 1 : 0), &request);
  pool.cache(request.hold, request.tokens, request.prompt_tokens / deployment.page_size);
  request.is_decoding = true;
  if (request.generated > 0) {
    request.computed = request.known_tokens() - 1;
    return &request;
  }
  counts_.handed_over_tokens += request.prompt_tokens;
  const Nanos at_prefill = is_vllm ? 0ns : request.stages.prefill_queue + request.stages.prefill;
  counts_.decode_queue_times.add(std::max(now - request.queued - at_prefill, 0ns));
  // vLLM computes the prompt's last token again. SGLang sends the prefill worker's token on.
  request.computed = request.prompt_tokens - (is_vllm ? 1 : 0);
  if (!is_vllm) add_tokens(request, 1, now);
  return &request;
}

}  // namespace replay::serving
