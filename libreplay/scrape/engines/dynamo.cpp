#include "scrape/engine.hpp"

namespace replay {
namespace {

constexpr std::string_view prompt_suffix = "_input_sequence_tokens_sum";

/// Both are histograms' sums.
HitCounts count_dynamo_hits(const Counters& counters) {
  const Amounts cached = counters.amounts({"*_cached_tokens_sum"});
  return {.prompt = counters.amounts({"*_input_sequence_tokens_sum"}),
          .unsplit = cached,
          .absent = cached.empty()
                        ? "Dynamo's frontend has no cached tokens; name its workers with --metrics"
                        : ""};
}

}  // namespace

std::string dynamo_prefix(const History& history) {
  for (const auto& [name, series] : history.by_name) {
    // The KV router, in the same process, has a histogram of that name too.
    const bool is_routers =
        name.starts_with("dynamo_component_") || name.starts_with("dynamo_router_");
    if (name.ends_with(prompt_suffix) && !is_routers)
      return name.substr(0, name.size() - prompt_suffix.size());
  }
  return "dynamo_frontend";
}

const EngineMetrics& dynamo_engine() {
  static const EngineMetrics engine{
      .name = "Dynamo",
      .owns =
          [](std::string_view name) {
            return name.starts_with("dynamo_frontend_") || name.ends_with(prompt_suffix);
          },
      .is_frontend = true,
      .count_hits = count_dynamo_hits,
      .output_tokens = {"*_output_tokens"},
      .running = {"*_active_requests", "*_inflight_requests"},
      .waiting = {"*_queued_requests"},
  };
  return engine;
}

}  // namespace replay
