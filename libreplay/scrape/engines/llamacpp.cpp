#include "scrape/engine.hpp"

namespace replay {
namespace {

/// Its prompt counter leaves out the cached tokens.
HitCounts count_llamacpp_hits(const Counters& counters) {
  const Amounts cached = counters.amounts({"llamacpp:prompt_tokens_cached"});
  const Amounts prompt = counters.amounts({"llamacpp:prompt_tokens"}) + cached;
  if (cached.size() == prompt.size()) return {.prompt = prompt, .unsplit = cached};
  return {.absent = "this build of llama.cpp has no counter of cached tokens"};
}

}  // namespace

const EngineMetrics& llamacpp_engine() {
  static const EngineMetrics engine{
      .name = "llama.cpp",
      .owns = [](std::string_view name) { return name.starts_with("llamacpp_"); },
      .count_hits = count_llamacpp_hits,
      .output_tokens = {"llamacpp:tokens_predicted"},
      .running = {"llamacpp:requests_processing"},
      .waiting = {"llamacpp:requests_deferred"},
  };
  return engine;
}

}  // namespace replay
