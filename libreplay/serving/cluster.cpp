#include "serving/cluster.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "serving/engines/stepped.hpp"

namespace replay::serving {
namespace {

std::unique_ptr<Router> make_router(const Deployment& deployment) {
  if (deployment.workers == 1) return make_plain_router(RouterKind::round_robin);
  switch (deployment.router) {
    case RouterKind::cache_aware: return make_cache_aware_router(deployment);
    case RouterKind::kv: return make_kv_router(deployment);
    case RouterKind::round_robin:
    case RouterKind::session:
    case RouterKind::least_loaded: break;
  }
  return make_plain_router(deployment.router);
}

}  // namespace

Cluster::Cluster(const Deployment& deployment, const StepTime& step_time,
                 std::vector<uint32_t> pool_sizes)
    : deployment_(deployment),
      step_time_(step_time),
      in_flight_(deployment.workers),
      wake_times_(deployment.workers, Nanos::max()) {
  for (uint32_t i = 0; i < deployment.workers; ++i)
    workers_.push_back(std::make_unique<SteppedWorker>(deployment_, step_time_, counts_));
  if (pool_sizes.empty()) pool_sizes = {deployment.workers};
  for (const uint32_t size : pool_sizes) add_pool(size);
}

Cluster::Cluster(const FixedServer& server)
    : deployment_{.kv_tokens = UINT64_MAX,
                  .page_size = server.page_size,
                  .cpu_tokens =
                      server.cache.tiers.size() > 1 ? server.cache.tiers[1].capacity_tokens : 0},
      in_flight_(1),
      wake_times_{Nanos::max()} {
  workers_.push_back(make_fixed_worker(server, counts_));
  add_pool(1);
}

void Cluster::add_pool(uint32_t size) {
  uint32_t first = 0;
  for (const WorkerPool& pool : pools_) first += static_cast<uint32_t>(pool.fleet.workers.size());
  Deployment part = deployment_;
  part.workers = size;
  pools_.push_back(
      {first,
       {std::span(workers_).subspan(first, size), std::span(in_flight_).subspan(first, size)},
       make_router(part)});
}

void Cluster::submit(Request& request, Nanos now) {
  request.prompt_tokens = std::max(request.prompt_tokens, 1U);
  request.is_empty = request.output_tokens == 0;
  request.output_tokens = std::max(request.output_tokens, 1U);
  const uint64_t needed = uint64_t{request.prompt_tokens} + request.output_tokens;
  if (needed > deployment_.longest_request()) {
    fail("the maximum context length is {} tokens, all of a KV pool, and this request needs {}",
         deployment_.longest_request(), needed);
  }
  if (!deployment_.prefix_caching) {
    request.tokens = Tokens();
    request.tokens.finish(request.id);
  }
  const WorkerPool& pool = pools_[request.pool];
  request.worker = request.known_worker
                       ? *request.known_worker
                       : pool.first_worker + pool.router->choose(request, pool.fleet);
  ++in_flight_[request.worker];
  request.queued = now + from_ms(step_time_.delay_ms);
  arrivals_.emplace_back(request.queued, &request);
}

void Cluster::cancel(Request& request) {
  const auto is_it = [&](const auto& arrival) { return arrival.second == &request; };
  if (std::erase_if(arrivals_, is_it) == 0) workers_[request.worker]->remove(request);
  forget(request);
}

Nanos Cluster::next_event() const {
  return std::min(arrivals_.empty() ? Nanos::max() : arrivals_.front().first,
                  alarms_.empty() ? Nanos::max() : alarms_.top().first);
}

Nanos Cluster::next_event_for(const Request& request) const {
  const Nanos wake_time = wake_times_[request.worker];
  return workers_[request.worker]->is_in_step() ? wake_time : next_event();
}

const std::vector<Request*>& Cluster::run_until(Nanos limit) {
  ended_.clear();
  for (Nanos now{}; ended_.empty() && (now = next_event()) <= limit && now != Nanos::max();) {
    if (!arrivals_.empty() && arrivals_.front().first == now) {
      Request& request = *arrivals_.front().second;
      arrivals_.pop_front();
      Worker& worker = *workers_[request.worker];
      worker.receive(request);
      if (!worker.is_in_step()) plan(request.worker, now);
    } else {
      const uint32_t worker = alarms_.top().second;
      alarms_.pop();
      if (wake_times_[worker] == now) wake(worker, now);
    }
  }
  return ended_;
}

void Cluster::count_until(Nanos now) {
  for (const auto& worker : workers_) worker->count_until(now);
}

void Cluster::wake(uint32_t worker, Nanos now) {
  if (workers_[worker]->is_in_step()) last_step_end_ = now;
  notable_.clear();
  workers_[worker]->wake(now, notable_);
  for (Request* request : notable_) {
    if (request->has_ended()) {
      forget(*request);
      ended_.push_back(request);
    } else if (!request->known_worker) {
      pools_[request->pool].router->note_first_token(*request);
    }
  }
  plan(worker, now);
}

void Cluster::plan(uint32_t worker, Nanos now) {
  wake_times_[worker] = workers_[worker]->plan(now);
  if (wake_times_[worker] != Nanos::max()) alarms_.emplace(wake_times_[worker], worker);
}

void Cluster::forget(const Request& request) {
  --in_flight_[request.worker];
  if (!request.known_worker) pools_[request.pool].router->note_end(request);
}

Gauges Cluster::gauges() const {
  Gauges gauges;
  for (const auto& worker : workers_) worker->add_to(gauges);
  return gauges;
}

}  // namespace replay::serving
