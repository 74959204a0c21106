#include "scrape/engine.hpp"

namespace replay {

const EngineMetrics& vllm_router_engine() {
  static const EngineMetrics engine{
      .name = "production-stack",
      .owns =
          [](std::string_view name) {
            return name == "vllm_healthy_pods" || name == "router_cpu_usage_percent";
          },
      .is_frontend = true,
      .count_hits =
          [](const Counters& /*counters*/) {
            return HitCounts{.absent =
                                 "this is its router; name the engines behind it with --metrics"};
          },
      .running = {"vllm:num_requests_running"},
  };
  return engine;
}

}  // namespace replay
