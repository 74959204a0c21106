#include "scrape/engine.hpp"

namespace replay {
namespace {

HitCounts count_simulated_hits(const Counters& counters) {
  return {.prompt = counters.amounts({"simulated:prompt_tokens"}),
          .gpu = counters.amounts({"simulated:gpu_hit_tokens"}),
          .cpu = counters.amounts({"simulated:cpu_hit_tokens"}),
          .disk = Amounts(),
          .external = Amounts()};
}

}  // namespace

const EngineMetrics& simulation_engine() {
  static const EngineMetrics engine{
      .name = "the simulation",
      .owns = [](std::string_view name) { return name.starts_with("simulated_"); },
      .count_hits = count_simulated_hits,
      .output_tokens = {"simulated:output_tokens"},
      .preemptions = {"simulated:preemptions"},
      .evicted_tokens = {"simulated:evicted_tokens"},
      .loaded_back_tokens = {"simulated:loaded_back_tokens"},
      .draft_rounds = {"simulated:draft_rounds"},
      .accepted_tokens = {"simulated:accepted_tokens"},
      .kv_usage = {"simulated:kv_usage"},
      .host_usage = {"simulated:host_usage"},
      .running = {"simulated:running"},
      .waiting = {"simulated:waiting"},
      .sending = {"simulated:in_transfer"},
      .queue_seconds = "simulated:queue_seconds",
  };
  return engine;
}

}  // namespace replay
