#include "scrape/engine.hpp"

namespace replay {
namespace {

constexpr std::string_view prompt_suffix = "_input_sequence_tokens_sum";

/// Both are histograms' sums, under a prefix that DYN_METRICS_PREFIX can change.
HitCounts count_dynamo_hits(const Counters& counters) {
  std::string prefix = "dynamo_frontend";
  for (const size_t source : counters.sources) {
    for (const auto& [name, series] : counters.histories[source].by_name) {
      if (name.ends_with(prompt_suffix))
        prefix = name.substr(0, name.size() - prompt_suffix.size());
    }
  }
  const Amounts cached = counters.amounts({prefix + "_cached_tokens_sum"});
  return {.prompt = counters.amounts({prefix + std::string(prompt_suffix)}),
          .unsplit = cached,
          .absent = cached.empty()
                        ? "Dynamo's frontend has no cached tokens; name its workers with --metrics"
                        : ""};
}

}  // namespace

const Engine& dynamo_engine() {
  static const Engine engine{
      .name = "Dynamo",
      .owns =
          [](std::string_view name) {
            return name.starts_with("dynamo_frontend_") || name.ends_with(prompt_suffix);
          },
      .is_frontend = true,
      .count_hits = count_dynamo_hits,
      .output_tokens = {"dynamo_frontend_output_tokens"},
      .running = {"dynamo_frontend_active_requests", "dynamo_frontend_inflight_requests"},
      .waiting = {"dynamo_frontend_queued_requests"},
  };
  return engine;
}

}  // namespace replay
