// A request's way through a prefill and a decode worker. The engines differ in who holds memory
// while the other works:
//
//   vLLM    prefill queue, prefill, decode queue, transfer. The prefill worker keeps the KV cache
//           pinned until the decode worker has had room to fetch it.
//   SGLang  decode queue, prefill queue, prefill, transfer. The decode worker holds the pages from
//           the start, and gets each chunk as soon as it is computed.

#include <algorithm>
#include <utility>

#include "serving/cluster.hpp"

namespace replay::serving {

void Cluster::submit_to_pools(Request& request, Nanos arrival) {
  const bool may_skip_prefill = deployment().local_prefill_tokens > 0;
  if (may_skip_prefill) {
    route(request);
    if (is_prefilled_locally(request)) return queue_event(Event::Kind::arrival, arrival, request);
  }
  Handover& handover = handovers_[request.id] = {&request, request, may_skip_prefill};
  // Dynamo's router chooses again, and by load alone.
  if (may_skip_prefill && deployment().router == RouterKind::kv) {
    unroute(request);
    handover.has_decode_worker = false;
  }
  request.leg = Leg::decode;

  Request& prefill = handover.prefill;
  prefill.leg = Leg::prefill;
  prefill.pool = static_cast<uint32_t>(pools_.size() - 1);
  prefill.output_tokens = 1;
  prefill.known_worker.reset();
  route(prefill);
  request.prefill_worker = prefill.worker;
  if (deployment().engine == EngineKind::vllm)
    return queue_event(Event::Kind::arrival, arrival, prefill);
  // SGLang's decode workers keep no prefix cache, unless one is needed for skipping the prefill.
  if (!may_skip_prefill) request.tokens = Tokens::unshared(request.id);
  if (!std::exchange(handover.has_decode_worker, true)) route(request);
  queue_event(Event::Kind::arrival, arrival, request);
}

bool Cluster::is_prefilled_locally(const Request& request) const {
  const uint64_t lacking =
      request.prompt_tokens - workers_[request.worker]->look_up(request).tokens;
  return lacking < deployment().local_prefill_tokens &&
         10 * lacking < uint64_t{7} * request.prompt_tokens;
}

void Cluster::advance_handover(const Notice& notice, Nanos now) {
  Handover& handover = handovers_.at(notice.request->id);
  Request& request = *handover.request;
  Request& prefill = handover.prefill;
  const bool is_vllm = deployment().engine == EngineKind::vllm;
  const auto send_the_rest = [&] {
    const Nanos end =
        send(handover, request.prompt_tokens, now) + from_ms(shared_.step_time.transfer_ms);
    request.stages.transfer = end - now;
    queue_event(Event::Kind::transfer_end, end, request);
  };
  switch (notice.kind) {
    case Notice::Kind::has_room:
      handover.tokens_sent = request.computed;
      return is_vllm ? send_the_rest() : queue_event(Event::Kind::arrival, now, prefill);
    case Notice::Kind::chunk_is_done:
      if (!is_vllm)
        send(handover, prefill.computed - (prefill.computed % deployment().page_size), now);
      return;
    case Notice::Kind::first_token:
      request.cached_tokens = prefill.cached_tokens;
      request.prefill_rounds = prefill.prefill_rounds;
      request.stages = stages_until_prefilled(prefill);
      return;
    case Notice::Kind::end: break;
  }
  unroute(prefill);
  if (!is_vllm) return send_the_rest();
  if (!std::exchange(handover.has_decode_worker, true)) route(request);
  queue_event(Event::Kind::arrival, now, request);
}

Nanos Cluster::send(Handover& handover, uint32_t tokens, Nanos now) {
  if (tokens <= handover.tokens_sent) return now;
  const double ms = 1e3 * (tokens - std::exchange(handover.tokens_sent, tokens)) /
                    link_rate(deployment(), shared_.step_time);
  // The cap keeps the sum from overflowing.
  return link_free_ = std::min(std::max(link_free_, now) + from_ms(ms), Nanos::max() / 4);
}

void Cluster::end_transfer(Request& request, Nanos now) {
  const auto handover = handovers_.extract(request.id);
  Request& prefill = handover.mapped().prefill;
  workers_[prefill.worker]->remove(prefill);
  if (!workers_[prefill.worker]->is_in_step()) plan(prefill.worker, now);
  request.kv = Kv::arrived;
  deliver(request, now);
}

}  // namespace replay::serving
