#include "scrape/snapshot.hpp"

#include <array>
#include <cmath>

#include "scrape/engine.hpp"

namespace replay {

Snapshot snapshot_of(const Exposition& scrape) {
  std::array<History, 1> histories;
  for (const Sample& sample : scrape.samples) {
    if (std::isfinite(sample.value))
      histories[0].add({sample.name, sample.labels, {{.value = sample.value}}});
  }
  const Engine* engine = engine_of(histories[0]);
  if (engine == nullptr) return {};
  const auto sum = [](const std::vector<Located>& series) {
    std::optional<double> total;
    for (const Located& one : series) total = total.value_or(0) + one.series->points.front().value;
    return total;
  };
  constexpr std::array<size_t, 1> sources{0};
  return {.requests = sum(request_gauges(*engine, histories, sources)),
          .prompt_tokens = sum(find_series(histories, sources, engine->prompt_tokens)),
          .output_tokens = sum(find_series(histories, sources, engine->output_tokens)),
          .kv_usage = sum(find_gauges(histories, sources, engine->kv_usage)),
          .is_frontend = engine->is_frontend,
          .publishing_delay = engine->publishing_delay};
}

std::optional<double> output_between(std::span<const Snapshot> before,
                                     std::span<const Snapshot> after) {
  std::optional<double> by_workers;
  std::optional<double> by_frontends;
  for (size_t i = 0; i < before.size(); ++i) {
    const auto now = after[i].output_tokens;
    if (!now) continue;
    std::optional<double>& sum = after[i].is_frontend ? by_frontends : by_workers;
    // A counter may appear with its first token.
    sum = sum.value_or(0) + *now - before[i].output_tokens.value_or(0);
  }
  return by_workers ? by_workers : by_frontends;
}

}  // namespace replay
