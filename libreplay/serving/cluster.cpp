#include "serving/cluster.hpp"

#include <algorithm>

#include "base/error.hpp"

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
  fleet_.workers.reserve(deployment.workers);
  for (uint32_t i = 0; i < deployment.workers; ++i)
    fleet_.workers.emplace_back(deployment_, step_time_, counts_);
}

void Cluster::submit(Request& request, Nanos now) {
  request.prompt_tokens = std::max(request.prompt_tokens, 1U);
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
  if (std::erase_if(arrivals_, is_it) == 0) fleet_.workers[request.worker].remove(request);
  forget(request);
}

Nanos Cluster::next_event() const {
  return std::min(arrivals_.empty() ? Nanos::max() : arrivals_.front().first,
                  alarms_.empty() ? Nanos::max() : alarms_.top().first);
}

Nanos Cluster::next_event_for(const Request& request) const {
  const Nanos wake_time = wake_times_[request.worker];
  return fleet_.workers[request.worker].is_in_step() ? wake_time : next_event();
}

const std::vector<Request*>& Cluster::run_until(Nanos limit) {
  ended_.clear();
  for (Nanos now{}; ended_.empty() && (now = next_event()) <= limit && now != Nanos::max();) {
    if (!arrivals_.empty() && arrivals_.front().first == now) {
      Request& request = *arrivals_.front().second;
      arrivals_.pop_front();
      Worker& worker = fleet_.workers[request.worker];
      worker.receive(request);
      if (!worker.is_in_step()) begin_step(request.worker, now);
    } else {
      const uint32_t worker = alarms_.top().second;
      alarms_.pop();
      if (wake_times_[worker] == now) wake(worker, now);
    }
  }
  return ended_;
}

void Cluster::wake(uint32_t worker, Nanos now) {
  if (fleet_.workers[worker].is_in_step()) {
    last_step_end_ = now;
    notable_.clear();
    fleet_.workers[worker].end_step(now, notable_);
    for (Request* request : notable_) {
      if (request->has_ended()) {
        forget(*request);
        ended_.push_back(request);
      } else if (!request->known_worker) {
        router_->note_first_token(*request);
      }
    }
  }
  begin_step(worker, now);
}

void Cluster::begin_step(uint32_t worker, Nanos now) {
  wake_times_[worker] = fleet_.workers[worker].begin_step(now);
  if (wake_times_[worker] != Nanos::max()) alarms_.emplace(wake_times_[worker], worker);
}

void Cluster::forget(const Request& request) {
  --fleet_.in_flight[request.worker];
  if (!request.known_worker) router_->note_end(request);
}

Gauges Cluster::gauges() const {
  Gauges gauges;
  const uint32_t page = deployment_.page_size;
  for (const Worker& worker : fleet_.workers) {
    gauges.running += worker.running.size();
    gauges.waiting += worker.waiting.size();
    gauges.kv_usage = std::max(gauges.kv_usage, static_cast<double>(worker.pool.held_pages()) /
                                                    static_cast<double>(worker.pool.capacity()));
    gauges.evicted_tokens += worker.pool.evicted_pages() * page;
    if (const auto& host = worker.host)
      gauges.host_used_tokens += (host->capacity() - host->empty_pages()) * page;
  }
  return gauges;
}

}  // namespace replay::serving
