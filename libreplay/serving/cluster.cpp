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

Cluster::Cluster(const Deployment& deployment, const StepTime& step_time)
    : deployment_(deployment),
      step_time_(step_time),
      router_(make_router(deployment)),
      wake_times_(deployment.workers, Nanos::max()) {
  fleet_.in_flight.resize(deployment.workers);
  for (uint32_t i = 0; i < deployment.workers; ++i)
    fleet_.workers.push_back(std::make_unique<SteppedWorker>(deployment_, step_time_, counts_));
}

Cluster::Cluster(const FixedServer& server)
    : deployment_{.kv_tokens = UINT64_MAX,
                  .page_size = server.page_size,
                  .cpu_tokens =
                      server.cache.tiers.size() > 1 ? server.cache.tiers[1].capacity_tokens : 0},
      router_(make_router(deployment_)),
      wake_times_{Nanos::max()} {
  fleet_.in_flight.resize(1);
  fleet_.workers.push_back(make_fixed_worker(server, counts_));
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
  request.worker = request.known_worker ? *request.known_worker : router_->choose(request, fleet_);
  ++fleet_.in_flight[request.worker];
  request.queued = now + from_ms(step_time_.delay_ms);
  arrivals_.emplace_back(request.queued, &request);
}

void Cluster::cancel(Request& request) {
  const auto is_it = [&](const auto& arrival) { return arrival.second == &request; };
  if (std::erase_if(arrivals_, is_it) == 0) fleet_.workers[request.worker]->remove(request);
  forget(request);
}

Nanos Cluster::next_event() const {
  return std::min(arrivals_.empty() ? Nanos::max() : arrivals_.front().first,
                  alarms_.empty() ? Nanos::max() : alarms_.top().first);
}

Nanos Cluster::next_event_for(const Request& request) const {
  const Nanos wake_time = wake_times_[request.worker];
  return fleet_.workers[request.worker]->is_in_step() ? wake_time : next_event();
}

const std::vector<Request*>& Cluster::run_until(Nanos limit) {
  ended_.clear();
  for (Nanos now{}; ended_.empty() && (now = next_event()) <= limit && now != Nanos::max();) {
    if (!arrivals_.empty() && arrivals_.front().first == now) {
      Request& request = *arrivals_.front().second;
      arrivals_.pop_front();
      Worker& worker = *fleet_.workers[request.worker];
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
  for (const auto& worker : fleet_.workers) worker->count_until(now);
}

void Cluster::wake(uint32_t worker, Nanos now) {
  if (fleet_.workers[worker]->is_in_step()) last_step_end_ = now;
  notable_.clear();
  fleet_.workers[worker]->wake(now, notable_);
  for (Request* request : notable_) {
    if (request->has_ended()) {
      forget(*request);
      ended_.push_back(request);
    } else if (!request->known_worker) {
      router_->note_first_token(*request);
    }
  }
  plan(worker, now);
}

void Cluster::plan(uint32_t worker, Nanos now) {
  wake_times_[worker] = fleet_.workers[worker]->plan(now);
  if (wake_times_[worker] != Nanos::max()) alarms_.emplace(wake_times_[worker], worker);
}

void Cluster::forget(const Request& request) {
  --fleet_.in_flight[request.worker];
  if (!request.known_worker) router_->note_end(request);
}

Gauges Cluster::gauges() const {
  Gauges gauges;
  for (const auto& worker : fleet_.workers) worker->add_to(gauges);
  return gauges;
}

}  // namespace replay::serving
