#include "serving/engines/stepped.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

namespace replay::serving {

SteppedWorker::SteppedWorker(Shared& shared, uint64_t kv_tokens)
    : deployment(shared.deployment),
      pool(deployment.pages_in(kv_tokens), deployment.page_size,
           deployment.engine == EngineKind::vllm ? BlockPool::Eviction::pages
                                                 : BlockPool::Eviction::whole_leaves),
      shared_(shared),
      batcher_(deployment.engine == EngineKind::vllm ? make_vllm_batcher()
                                                     : make_sglang_batcher()) {
  if (deployment.cpu_tokens > 0)
    host.emplace(deployment.cpu_tokens / deployment.page_size, deployment.page_size);
}

void SteppedWorker::receive(Request& request) {
  repeats_left_ = 0;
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
  if (request.leg == Leg::decode && request.kv == Kv::arrived) {
    std::erase(receiving, &request);
    return arrived.push_back(&request);
  }
  const bool is_vllm = deployment.engine == EngineKind::vllm;
  Queue& queue = request.leg == Leg::decode && !is_vllm ? awaiting_room : waiting;
  if (request.kv == Kv::swapped_out) return queue.push_front(&request);
  // In vLLM a preempted request keeps its time of arrival, and in SGLang it gets a new one.
  const bool keeps_arrival = was_preempted && is_vllm;
  if (deployment.queue_order != QueueOrder::priority)
    return keeps_arrival ? queue.push_front(&request) : queue.push_back(&request);
  const auto key = [&](const Request* one) {
    return std::tuple(one->kv != Kv::swapped_out, one->kv == Kv::swapped_out ? 0 : rank_of(*one),
                      keeps_arrival ? one->id : 0);
  };
  queue.insert(std::ranges::upper_bound(queue, key(&request), {}, key), &request);
}

size_t SteppedWorker::next_to_admit(const Queue& queue, size_t place) const {
  const bool base_is_free = deployment.engine == EngineKind::vllm;
  const auto needs_place = [&](const Request* request) {
    return request->tenant.adapter != 0 || !base_is_free;
  };
  if (!has_seen_adapter_) return place;
  std::set<uint64_t> in_batch;
  for (const Request* request : running) {
    if (needs_place(request)) in_batch.insert(request->tenant.adapter);
  }
  while (in_batch.size() >= deployment.adapter_places() && place < queue.size() &&
         needs_place(queue[place]) && !in_batch.contains(queue[place]->tenant.adapter))
    ++place;
  return place;
}

void SteppedWorker::remove(Request& request) {
  catch_up();
  repeats_left_ = 0;
  for (Queue* queue : {&waiting, &awaiting_room, &arrived}) std::erase(*queue, &request);
  for (auto* list : {&latecomers_, &receiving, &pinned_}) std::erase(*list, &request);
  std::erase_if(step_, [&](const Work& work) { return work.request == &request; });
  free_pages_of(request, request.is_decoding ? request.computed : 0);
}

void SteppedWorker::plan_step(Nanos now) {
  const uint64_t preemptions = counts_.preemptions;
  batcher_->plan(*this, now);
  const bool is_settled = counts_.preemptions == preemptions && latecomers_.empty();
  for (Request* request : latecomers_) enqueue(*request, false);
  // No event would come for the requests that this step has passed over.
  if (step_.empty() && (!latecomers_.empty() || !arrived.empty())) batcher_->plan(*this, now);
  latecomers_.clear();
  repeats_left_ = is_settled ? count_repeats() : 0;
}

Nanos SteppedWorker::plan(Nanos now) {
  size_ = {};
  awaits_loads_ = false;
  plan_step(now);
  in_step_ = !step_.empty();
  if (in_step_) {
    note_reach();
    length_ = weigh_rivals(size_, shared_.step_time.of(size_));
    return (awaits_loads_ ? std::max(now, loads_end_) : now) + length_;
  }
  Nanos next_load = Nanos::max();
  for (const Request* request : running) {
    if (request->loaded > now) next_load = std::min(next_load, request->loaded);
  }
  return next_load;
}

void SteppedWorker::note_reach() {
  Reach& reach = counts_.reach;
  reach.running = std::max(reach.running, static_cast<uint32_t>(step_.size()));
  reach.step_tokens = std::max(reach.step_tokens, static_cast<uint64_t>(size_.tokens));
  reach.context_tokens =
      std::max(reach.context_tokens, static_cast<uint64_t>(size_.context_tokens));
}

Nanos SteppedWorker::weigh_rivals(StepSize size, Nanos fitted) {
  const Rivals& rivals = shared_.rivals;
  if (rivals.times.empty()) return fitted;
  Nanos slowest = fitted;
  Nanos fastest = fitted;
  for (const StepTime& rival : rivals.times) {
    const Nanos time = rival.of(size);
    slowest = std::max(slowest, time);
    fastest = std::min(fastest, time);
  }
  counts_.fitted_seconds += to_seconds(fitted);
  counts_.slowest_seconds += to_seconds(slowest);
  counts_.fastest_seconds += to_seconds(fastest);
  if (rivals.pick == Rivals::Pick::fitted) return fitted;
  return rivals.pick == Rivals::Pick::slowest ? slowest : fastest;
}

void SteppedWorker::wake(Nanos now) {
  catch_up();
  if (in_step_) counts_.last_step_end = now;
  for (const Work& work : step_) {
    Request& request = *work.request;
    const bool has_drafted = drafts_ > 0 && request.is_decoding && request.generated > 0;
    if (has_drafted) {
      const double earned = request.credit + deployment.accept_length;
      request.credit = earned - std::floor(earned);
      ++counts_.draft_rounds;
      counts_.accepted_tokens += std::min(static_cast<uint32_t>(earned), work.tokens) - 1;
    }
    request.computed += work.advance;
    if (!request.is_decoding) end_prefill_round(request);
    if (request.is_decoding) add_tokens(request, has_drafted ? work.advance : 1, now);
  }
  step_.clear();
  in_step_ = false;
}

void SteppedWorker::add_tokens(Request& request, uint32_t count, Nanos now) {
  const bool is_first = request.generated == 0;
  if (is_first) request.first_token = now;
  request.last_token = now;
  request.generated += count;
  if (is_first) shared_.notices.push_back({Notice::Kind::first_token, &request});
  if (request.has_ended()) shared_.notices.push_back({Notice::Kind::end, &request});
  if (request.leg == Leg::prefill) {
    std::erase(running, &request);
    return pinned_.push_back(&request);
  }
  counts_.output_tokens += count;
  counts_.context_read += static_cast<double>(count * size_.context_tokens);
  if (request.keeps_token_times) request.token_times.resize(request.generated, now);
  if (request.has_ended()) free_pages_of(request, request.computed);
}

void SteppedWorker::end_prefill_round(Request& request) {
  ++request.prefill_rounds;
  const uint32_t pages = request.computed / deployment.page_size;
  pool.cache(request.hold, request.tokens, pages);
  request.is_decoding = request.tokens_to_compute() == 0;
  if (request.is_decoding && host) host->remember(request.tokens, pages);
  if (!request.is_decoding && request.leg == Leg::prefill)
    shared_.notices.push_back({Notice::Kind::chunk_is_done, &request});
}

std::optional<Nanos> SteppedWorker::token_time(const Request& request, uint32_t count) {
  catch_up();
  if (count > request.token_times.size()) return std::nullopt;
  return request.token_times[count - 1];
}

void SteppedWorker::add_to(Gauges& gauges) {
  catch_up();
  const uint32_t page = deployment.page_size;
  gauges.running += running.size();
  gauges.waiting += waiting.size() + arrived.size();
  gauges.awaiting_room += awaiting_room.size();
  gauges.receiving += receiving.size();
  gauges.pinned += pinned_.size();
  gauges.kv_usage = std::max(gauges.kv_usage, static_cast<double>(pool.held_pages()) /
                                                  static_cast<double>(pool.capacity()));
  gauges.evicted_tokens += pool.evicted_pages() * page;
  if (host) gauges.host_used_tokens += (host->capacity() - host->empty_pages()) * page;
}

Hit SteppedWorker::look_up(const Request& request) {
  if (!deployment.prefix_caching) return {};
  catch_up();
  const uint32_t page = deployment.page_size;
  const bool is_known = request.known_hit && !request.cached_tokens && request.leg != Leg::decode;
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
                                  : shared_.step_time.token_us / 10;
    loads_end_ = std::max(loads_end_, now) + from_ms(us_a_token * hit.from_host / 1000);
    request.loaded = loads_end_;
    counts_.loaded_back_tokens += hit.from_host;
  }
  if (request.cached_tokens) return request;
  request.cached_tokens = hit.tokens;
  request.admitted = now;
  counts_.prompt_tokens += request.prompt_tokens;
  counts_.gpu_hit_tokens += hit.tokens - hit.from_host;
  counts_.cpu_hit_tokens += hit.from_host;
  counts_.queue_times.add(now - request.queued);
  counts_.reach.prompt_tokens = std::max(counts_.reach.prompt_tokens, request.prompt_tokens);
  return request;
}

uint32_t SteppedWorker::computed_after(const Request& request, uint32_t tokens) const {
  if (drafts_ == 0 || !request.is_decoding) return request.computed + tokens;
  const auto gain = static_cast<uint32_t>(request.credit + deployment.accept_length);
  return request.computed + std::min({request.generated > 0 ? gain : 1, tokens,
                                      request.output_tokens - request.generated});
}

bool SteppedWorker::schedule(Request& request, uint32_t tokens) {
  const uint32_t end = computed_after(request, tokens);
  if (end > request.hold.pages() * deployment.page_size && !pool.grow(request.hold, pages_for(end)))
    return false;
  resize_step(step_.emplace_back(Work{&request, tokens, end - request.computed}), 1);
  // In vLLM, a later request of the same step already hits these blocks.
  if (!request.is_decoding && deployment.engine == EngineKind::vllm)
    pool.cache(request.hold, request.tokens, end / deployment.page_size);
  return true;
}

void SteppedWorker::resize_step(const Work& work, int sign) {
  const Request& request = *work.request;
  size_.tokens += sign * int64_t{work.tokens};
  size_.context_tokens += sign * int64_t{request.computed};
  size_.batch += sign * int64_t{request.is_decoding ? work.tokens : 1};
  if (request.is_decoding) return;
  size_.prefills += sign;
  size_.attention_pairs += sign * (work.tokens * (request.computed + (work.tokens / 2.0)));
}

uint32_t SteppedWorker::preempt(Request& request) {
  ++counts_.preemptions;
  uint32_t tokens = 0;
  if (const auto work = std::ranges::find(step_, &request, &Work::request); work != step_.end()) {
    tokens = work->tokens;
    resize_step(*work, -1);
    step_.erase(work);
  }
  const bool is_vllm = deployment.engine == EngineKind::vllm;
  // SGLang caches a reply only once it has ended.
  free_pages_of(request, request.is_decoding && is_vllm ? request.computed : 0);
  request.computed = 0;
  request.is_decoding = false;
  // vLLM fetches a KV cache once, and then computes it itself. SGLang keeps it in host memory.
  if (request.leg == Leg::decode && is_vllm) request.leg = Leg::whole;
  if (request.leg == Leg::decode) request.kv = Kv::swapped_out;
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
