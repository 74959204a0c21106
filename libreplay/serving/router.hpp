#pragma once

#include <memory>
#include <span>
#include <vector>

#include "serving/worker.hpp"

namespace replay::serving {

/// What a router can know of the workers of its pool.
struct Fleet {
  std::span<const std::unique_ptr<Worker>> workers;
  std::span<const uint32_t> in_flight;  // By worker: the requests routed there that have not ended.
};

/// Chooses each request's worker. Each has a file in routers/.
class Router {
 public:
  virtual ~Router() = default;
  virtual uint32_t choose(const Request& request, const Fleet& fleet) = 0;
  // These are told of each request that it chose for.
  virtual void note_first_token(const Request& /*request*/) {}
  virtual void note_end(const Request& /*request*/) {}

 protected:
  /// The worker with the least `cost_of(worker)`. Workers that tie take turns, where real routers
  /// draw lots.
  uint32_t cheapest(const Fleet& fleet, const auto& cost_of) {
    const auto count = static_cast<uint32_t>(fleet.workers.size());
    uint32_t best = next_ % count;
    auto least = cost_of(best);
    for (uint32_t step = 1; step < count; ++step) {
      const uint32_t worker = (next_ + step) % count;
      if (const auto cost = cost_of(worker); cost < least) {
        least = cost;
        best = worker;
      }
    }
    next_ = best + 1;
    return best;
  }
  uint32_t least_loaded(const Fleet& fleet) {
    return cheapest(fleet, [&](uint32_t worker) { return fleet.in_flight[worker]; });
  }

 private:
  uint32_t next_ = 0;
};

/// Round-robin, random, session and least-loaded, which do not look at the prompt.
std::unique_ptr<Router> make_plain_router(RouterKind kind, uint64_t seed);
std::unique_ptr<Router> make_cache_aware_router(const Deployment& deployment);
std::unique_ptr<Router> make_kv_router(const Deployment& deployment);

}  // namespace replay::serving
