#include "serving/cluster.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

#include "base/error.hpp"

namespace replay::serving {
namespace {

std::unique_ptr<Router> make_router(const Deployment& deployment, uint64_t seed) {
  if (deployment.workers == 1) return make_plain_router(RouterKind::round_robin, seed);
  if (deployment.router == RouterKind::cache_aware) return make_cache_aware_router(deployment);
  if (deployment.router == RouterKind::kv) return make_kv_router(deployment);
  return make_plain_router(deployment.router, seed);
}

}  // namespace

bool Cluster::Event::operator>(const Event& other) const {
  return std::tie(time, kind, order) > std::tie(other.time, other.kind, other.order);
}

Cluster::Cluster(const Deployment& deployment, const StepTime& step_time,
                 std::vector<uint32_t> pool_sizes, Rivals rivals)
    : shared_{deployment, step_time, std::move(rivals)},
      in_flight_(deployment.workers),
      wake_times_(deployment.workers, Nanos::max()) {
  uint32_t first = deployment.prefill_workers;
  for (uint32_t i = 0; i < deployment.workers; ++i) {
    workers_.push_back(std::make_unique<SteppedWorker>(
        shared_, i < first ? deployment.prefill_pool_tokens() : deployment.kv_tokens));
  }
  if (pool_sizes.empty()) pool_sizes = {deployment.workers - first};
  for (const uint32_t size : pool_sizes) {
    // SGLang's router has a policy for each pool, and a decode worker has no cache to be aware of.
    const bool goes_by_load = pools_.empty() && deployment.is_disaggregated() &&
                              deployment.router == RouterKind::cache_aware;
    add_pool(first, size, goes_by_load ? RouterKind::least_loaded : deployment.router);
    first += size;
  }
  if (deployment.is_disaggregated()) add_pool(0, deployment.prefill_workers, deployment.router);
}

Cluster::Cluster(const FixedServer& server)
    : shared_{{.kv_tokens = UINT64_MAX,
               .page_size = server.page_size,
               .cpu_tokens =
                   server.cache.tiers.size() > 1 ? server.cache.tiers[1].capacity_tokens : 0}},
      in_flight_(1),
      wake_times_{Nanos::max()} {
  workers_.push_back(make_fixed_worker(server, shared_.counts, shared_.notices));
  add_pool(0, 1, RouterKind::round_robin);
}

void Cluster::add_pool(uint32_t first_worker, uint32_t size, RouterKind router) {
  Deployment part = deployment();
  part.workers = size;
  part.router = router;
  pools_.push_back({first_worker,
                    {std::span(workers_).subspan(first_worker, size),
                     std::span(in_flight_).subspan(first_worker, size)},
                    make_router(part, first_worker)});
}

void Cluster::submit(Request& request, Nanos now) {
  request.prompt_tokens = std::max(request.prompt_tokens, 1U);
  request.is_empty = request.output_tokens == 0;
  request.output_tokens = std::max(request.output_tokens, 1U);
  const uint64_t needed = uint64_t{request.prompt_tokens} + request.output_tokens;
  if (needed > deployment().longest_request()) {
    fail("the maximum context length is {} tokens, all of a KV pool, and this request needs {}",
         deployment().longest_request(), needed);
  }
  if (!deployment().prefix_caching) request.tokens = Tokens::unshared(request.id);
  const Nanos arrival = now + from_ms(shared_.step_time.delay_ms);
  if (deployment().is_disaggregated() && request.pool == 0)
    return submit_to_pools(request, arrival);
  route(request);
  queue_event(Event::Kind::arrival, arrival, request);
}

void Cluster::route(Request& request) {
  const WorkerPool& pool = pools_[request.pool];
  request.worker = request.known_worker
                       ? *request.known_worker
                       : pool.first_worker + pool.router->choose(request, pool.fleet);
  ++in_flight_[request.worker];
}

void Cluster::unroute(const Request& request) {
  --in_flight_[request.worker];
  if (!request.known_worker) pools_[request.pool].router->note_end(request);
}

void Cluster::queue_event(Event::Kind kind, Nanos time, Request& request) {
  if (kind == Event::Kind::arrival) request.queued = time;
  events_.push_back({time, kind, events_queued_++, &request});
  std::ranges::push_heap(events_, std::greater());
}

void Cluster::cancel(Request& request, Nanos now) {
  const auto handover = handovers_.find(request.id);
  const bool is_routed = handover == handovers_.end() || handover->second.has_decode_worker;
  if (is_routed) {
    unroute(request);
    withdraw(request, now);
  }
  if (handover == handovers_.end()) return;
  Request& prefill = handover->second.prefill;
  if (!prefill.has_ended()) unroute(prefill);
  withdraw(prefill, now);
  handovers_.erase(handover);
}

void Cluster::withdraw(Request& request, Nanos now) {
  if (std::erase_if(events_, [&](const Event& event) { return event.request == &request; }) > 0)
    std::ranges::make_heap(events_, std::greater());
  Worker& worker = *workers_[request.worker];
  worker.remove(request);
  // A worker with no step to make may have been waiting for these pages.
  if (deployment().is_disaggregated() && !worker.is_in_step()) set_alarm(request.worker, now);
}

Nanos Cluster::next_event_for(const Request& request) const {
  const bool is_at_its_worker = request.leg != Leg::decode || request.kv != Kv::elsewhere;
  return is_at_its_worker && workers_[request.worker]->is_in_step() ? wake_times_[request.worker]
                                                                    : next_event();
}

const std::vector<Request*>& Cluster::run_until(Nanos limit) {
  ended_.clear();
  // Until then the workers only repeat their steps, so each can go ahead without the others.
  Nanos quiet_until = Nanos::min();
  while (ended_.empty() && !events_.empty() && next_event() <= limit) {
    const Event event = events_.front();
    const bool is_repeat = earliest_change(event) > event.time;
    if (is_repeat && event.time > quiet_until) {
      quiet_until = limit;
      for (const Event& any : events_)
        quiet_until = std::min(quiet_until, earliest_change(any) - 1ns);
    }
    std::ranges::pop_heap(events_, std::greater());
    events_.pop_back();
    switch (event.kind) {
      case Event::Kind::arrival: deliver(*event.request, event.time); break;
      case Event::Kind::transfer_end: end_transfer(*event.request, event.time); break;
      case Event::Kind::step_end:
        end_step(static_cast<uint32_t>(event.order), event.time, quiet_until);
    }
  }
  return ended_;
}

Nanos Cluster::earliest_change(const Event& event) const {
  if (event.kind != Event::Kind::step_end) return event.time;
  return event.time + workers_[event.order]->time_of_repeats();
}

void Cluster::count_until(Nanos now) {
  for (const auto& worker : workers_) worker->count_until(now);
}

void Cluster::deliver(Request& request, Nanos now) {
  Worker& worker = *workers_[request.worker];
  worker.receive(request);
  if (!worker.is_in_step()) plan(request.worker, now);
}

void Cluster::end_step(uint32_t worker, Nanos now, Nanos quiet_until) {
  if (wake_times_[worker] != now) return;
  if (const auto end = workers_[worker]->repeat_step(now, quiet_until))
    return set_alarm(worker, *end);
  workers_[worker]->wake(now);
  read_notices(now);
  plan(worker, now);
}

void Cluster::plan(uint32_t worker, Nanos now) {
  set_alarm(worker, workers_[worker]->plan(now));
  read_notices(now);
}

void Cluster::set_alarm(uint32_t worker, Nanos time) {
  wake_times_[worker] = time;
  if (time == Nanos::max()) return;
  events_.push_back({time, Event::Kind::step_end, worker});
  std::ranges::push_heap(events_, std::greater());
}

void Cluster::read_notices(Nanos now) {
  for (const Notice& notice : shared_.notices) {
    Request& request = *notice.request;
    if (request.leg == Leg::prefill || notice.kind == Notice::Kind::has_room) {
      advance_handover(notice, now);
    } else if (notice.kind == Notice::Kind::end) {
      unroute(request);
      ended_.push_back(&request);
    } else {
      if (request.kv == Kv::elsewhere) request.stages = stages_until_prefilled(request);
      if (!request.known_worker) pools_[request.pool].router->note_first_token(request);
    }
  }
  shared_.notices.clear();
}

StageTimes Cluster::stages_until_prefilled(const Request& request) const {
  return {from_ms(shared_.step_time.delay_ms) + (request.admitted - request.queued),
          request.first_token - request.admitted};
}

Gauges Cluster::gauges(Leg role) const {
  Gauges gauges;
  for (size_t i = 0; i < workers_.size(); ++i) {
    if (role == Leg::whole || (role == Leg::prefill) == (i < deployment().prefill_workers))
      workers_[i]->add_to(gauges);
  }
  return gauges;
}

}  // namespace replay::serving
