#include "serving/engines/stepped.hpp"

#include <algorithm>
#include <set>

namespace replay::serving {
namespace {

/// Of prefilling the next tokens of a request.
double attention_pairs(const Request& request, uint32_t tokens) {
  return tokens * (request.computed + (tokens / 2.0));
}

}  // namespace

SteppedWorker::SteppedWorker(const Deployment& settings, const StepTime& step_time, Counts& counts)
    : deployment(settings),
      pool(settings.pool_pages(), settings.page_size,
           settings.engine == EngineKind::vllm ? BlockPool::Eviction::pages
                                               : BlockPool::Eviction::whole_leaves),
      step_time_(step_time),
      counts_(counts),
      batcher_(settings.engine == EngineKind::vllm ? make_vllm_batcher() : make_sglang_batcher()) {
  if (settings.cpu_tokens > 0)
    host.emplace(settings.cpu_tokens / settings.page_size, settings.page_size);
}

void SteppedWorker::receive(Request& request) {
  has_seen_adapter_ |= request.tenant.adapter != 0;
  if (in_step_ && deployment.async_scheduling) {
    latecomers_.push_back(&request);
  } else {
    enqueue(request, false);
  }
}

int64_t SteppedWorker::rank_of(const Request& request) const {
  const std::optional<int64_t>& priority = request.tenant.priority;
  if (deployment.queue_order != QueueOrder::priority) return 0;
  if (deployment.engine == EngineKind::vllm) return priority.value_or(0);
  return priority ? -*priority : INT64_MAX / 2;
}

void SteppedWorker::enqueue(Request& request, bool was_preempted) {
  // In vLLM a preempted request keeps its time of arrival, and in SGLang it gets a new one.
  const bool keeps_arrival = was_preempted && deployment.engine == EngineKind::vllm;
  if (deployment.queue_order != QueueOrder::priority)
    return keeps_arrival ? waiting.push_front(&request) : waiting.push_back(&request);
  const auto key = [&](const Request* one) {
    return std::pair(rank_of(*one), keeps_arrival ? one->id : 0);
  };
  waiting.insert(std::ranges::upper_bound(waiting, key(&request), {}, key), &request);
}

size_t SteppedWorker::next_to_admit(size_t place) const {
  const bool base_is_free = deployment.engine == EngineKind::vllm;
  const auto needs_place = [&](const Request* request) {
    return request->tenant.adapter != 0 || !base_is_free;
  };
  if (!has_seen_adapter_) return place;
  std::set<uint64_t> in_batch;
  for (const Request* request : running) {
    if (needs_place(request)) in_batch.insert(request->tenant.adapter);
  }
  while (in_batch.size() >= deployment.adapter_places() && place < waiting.size() &&
         needs_place(waiting[place]) && !in_batch.contains(waiting[place]->tenant.adapter))
    ++place;
  return place;
}

void SteppedWorker::remove(Request& request) {
  if (std::erase(latecomers_, &request) + std::erase(waiting, &request) > 0) return;
  std::erase_if(step_, [&](const Work& work) { return work.request == &request; });
  free_pages_of(request, request.is_decoding ? request.computed : 0);
}

Nanos SteppedWorker::plan(Nanos now) {
  size_ = {};
  awaits_loads_ = false;
  batcher_->plan(*this, now);
  if (!latecomers_.empty()) {
    for (Request* request : latecomers_) enqueue(*request, false);
    latecomers_.clear();
    if (step_.empty()) batcher_->plan(*this, now);
  }
  in_step_ = !step_.empty();
  if (!in_step_) {
    Nanos next_load = Nanos::max();
    for (const Request* request : running) next_load = std::min(next_load, request->loaded);
    return next_load;
  }
  Reach& reach = counts_.reach;
  reach.running = std::max(reach.running, static_cast<uint32_t>(step_.size()));
  reach.step_tokens = std::max(reach.step_tokens, size_.tokens);
  reach.context_tokens = std::max(reach.context_tokens, size_.context_tokens);
  return (awaits_loads_ ? std::max(now, loads_end_) : now) + step_time_.of(size_);
}

void SteppedWorker::wake(Nanos now, std::vector<Request*>& notable) {
  for (const Work& work : step_) {
    Request& request = *work.request;
    request.computed += work.tokens;
    if (!request.is_decoding) end_prefill_round(request);
    if (!request.is_decoding) continue;
    ++counts_.output_tokens;
    counts_.context_read += static_cast<double>(size_.context_tokens);
    if (++request.generated == 1) request.first_token = now;
    request.last_token = now;
    if (request.keeps_token_times) request.token_times.push_back(now);
    if (request.has_ended()) free_pages_of(request, request.computed);
    if (request.has_ended() || request.generated == 1) notable.push_back(&request);
  }
  step_.clear();
  in_step_ = false;
}

void SteppedWorker::end_prefill_round(Request& request) {
  ++request.prefill_rounds;
  const uint32_t pages = request.computed / deployment.page_size;
  pool.cache(request.hold, request.tokens, pages);
  request.is_decoding = request.tokens_to_compute() == 0;
  if (request.is_decoding && host) host->remember(request.tokens, pages);
}

std::optional<Nanos> SteppedWorker::token_time(const Request& request, uint32_t count) const {
  if (count > request.token_times.size()) return std::nullopt;
  return request.token_times[count - 1];
}

void SteppedWorker::add_to(Gauges& gauges) const {
  const uint32_t page = deployment.page_size;
  gauges.running += running.size();
  gauges.waiting += waiting.size();
  gauges.kv_usage = std::max(gauges.kv_usage, static_cast<double>(pool.held_pages()) /
                                                  static_cast<double>(pool.capacity()));
  gauges.evicted_tokens += pool.evicted_pages() * page;
  if (host) gauges.host_used_tokens += (host->capacity() - host->empty_pages()) * page;
}

Hit SteppedWorker::look_up(const Request& request) const {
  if (!deployment.prefix_caching) return {};
  const uint32_t page = deployment.page_size;
  const bool is_known = request.known_hit && !request.cached_tokens;
  // The last token is always computed, since the next one follows from it.
  const uint32_t most =
      std::min(request.known_tokens() - 1, is_known ? *request.known_hit : UINT32_MAX);
  Hit hit{.on_gpu = pool.match(request.tokens, most / page)};
  hit.tokens = hit.on_gpu.pages * page;
  if (host) {
    const uint32_t least_load = deployment.engine == EngineKind::sglang ? 10 : 1;
    const uint32_t on_host = host->match(request.tokens, most / page).pages * page;
    if (on_host >= hit.tokens + least_load) hit.from_host = on_host - hit.tokens;
  }
  hit.tokens = is_known ? most : hit.tokens + hit.from_host;
  return hit;
}

uint64_t SteppedWorker::pages_needed(const Hit& hit, uint32_t tokens) const {
  return pages_for(tokens) - hit.on_gpu.pages + hit.on_gpu.unheld;
}

Request& SteppedWorker::admit(size_t place, const Hit& hit, Nanos now) {
  Request& request = *running.emplace_back(waiting[place]);
  waiting.erase(waiting.begin() + static_cast<ptrdiff_t>(place));
  pool.cache(request.hold, request.tokens, hit.on_gpu.pages);
  pool.grow(request.hold, pages_for(hit.tokens));
  request.computed = hit.tokens;
  request.loaded = now;
  if (hit.from_host > 0) {
    const double us_a_token = deployment.load_back_rate > 0
                                  ? 1e6 / static_cast<double>(deployment.load_back_rate)
                                  : step_time_.token_us / 10;
    loads_end_ = std::max(loads_end_, now) + from_ms(us_a_token * hit.from_host / 1000);
    request.loaded = loads_end_;
    counts_.loaded_back_tokens += hit.from_host;
  }
  if (request.cached_tokens) return request;
  request.cached_tokens = hit.tokens;
  counts_.prompt_tokens += request.prompt_tokens;
  counts_.gpu_hit_tokens += hit.tokens - hit.from_host;
  counts_.cpu_hit_tokens += hit.from_host;
  counts_.queue_times.add(now - request.queued);
  counts_.reach.prompt_tokens = std::max(counts_.reach.prompt_tokens, request.prompt_tokens);
  return request;
}

bool SteppedWorker::schedule(Request& request, uint32_t tokens) {
  const uint32_t end = request.computed + tokens;
  if (end > request.hold.pages() * deployment.page_size && !pool.grow(request.hold, pages_for(end)))
    return false;
  step_.push_back({&request, tokens});
  size_.tokens += tokens;
  size_.context_tokens += request.computed;
  if (request.is_decoding) return true;
  size_.attention_pairs += attention_pairs(request, tokens);
  // In vLLM, a later request of the same step already hits these blocks.
  if (deployment.engine == EngineKind::vllm)
    pool.cache(request.hold, request.tokens, end / deployment.page_size);
  return true;
}

uint32_t SteppedWorker::preempt(Request& request) {
  ++counts_.preemptions;
  uint32_t tokens = 0;
  if (const auto work = std::ranges::find(step_, &request, &Work::request); work != step_.end()) {
    tokens = work->tokens;
    size_.tokens -= tokens;
    size_.context_tokens -= request.computed;
    if (!request.is_decoding) size_.attention_pairs -= attention_pairs(request, tokens);
    step_.erase(work);
  }
  // SGLang caches a reply only once it has ended.
  const bool keeps_reply = request.is_decoding && deployment.engine == EngineKind::vllm;
  free_pages_of(request, keeps_reply ? request.computed : 0);
  request.computed = 0;
  request.is_decoding = false;
  enqueue(request, true);
  return tokens;
}

void SteppedWorker::free_pages_of(Request& request, uint32_t cached_tokens) {
  // Nothing can hit a reply while it is being made, so its pages are cached only now.
  pool.cache(request.hold, request.tokens, cached_tokens / deployment.page_size);
  if (host) host->remember(request.tokens, request.hold.cached);
  pool.release(request.hold);
  std::erase(running, &request);
}

}  // namespace replay::serving
