#include "experiment/compare/effects.hpp"

#include <algorithm>
#include <array>

namespace replay {
namespace {

using Reading = std::optional<double>;

struct EffectSource {
  FigurePair effect;
  Reading (*read)(const Summary&);
};

Reading part_of(const std::optional<Level>& level, double Level::* part) {
  return level ? Reading((*level).*part) : std::nullopt;
}

constexpr auto effect_sources = std::to_array<EffectSource>({
    {{"request_throughput", "Requests/s"},
     [](const Summary& run) { return run.overall.figures.scalar(total::request_rate); }},
    {{output_effect, "Output tokens/s"},
     [](const Summary& run) { return run.overall.figures.scalar(total::output_rate); }},
    {{"output_token_throughput_per_gpu", "Output tokens/s per GPU"},
     [](const Summary& run) { return run.overall.figures.scalar(total::output_rate_per_gpu); }},
    {{"goodput", "Goodput, requests/s"},
     [](const Summary& run) { return run.overall.figures.scalar(total::goodput); }},
    {{"queue_time_ms", "Queue time, mean", FigurePair::Unit::ms},
     [](const Summary& run) {
       const auto& time = run.server.whole.queue_time;
       return time ? Reading(time->mean) : std::nullopt;
     }},
    {{"preemptions", "Preemptions", FigurePair::Unit::count},
     [](const Summary& run) { return run.server.whole.preemptions; }},
    {{"kv_usage_avg", "KV use, mean", FigurePair::Unit::share},
     [](const Summary& run) { return part_of(run.server.whole.kv_usage, &Level::mean); }},
    {{"kv_usage_max", "KV use, peak", FigurePair::Unit::share},
     [](const Summary& run) { return part_of(run.server.whole.kv_usage, &Level::max); }},
});

Reading mean_over(const std::vector<const Result*>& runs, const EffectSource& source) {
  double sum = 0;
  for (const Result* result : runs) {
    const Reading value = source.read(result->summary);
    if (!value) return std::nullopt;
    sum += *value;
  }
  return ratio(sum, static_cast<double>(runs.size()));
}

}  // namespace

std::optional<double> FigurePair::change() const {
  if (!a || !b) return std::nullopt;
  if (unit == Unit::share || a == b) return *b - *a;
  return ratio(*b - *a, *a);
}

std::vector<FigurePair> effects_between(const std::vector<const Result*>& a,
                                        const std::vector<const Result*>& b) {
  std::vector<FigurePair> effects;
  const bool has_same_objectives = a.front()->run.info.rules.slos == b.front()->run.info.rules.slos;
  for (const EffectSource& source : effect_sources) {
    FigurePair effect = source.effect;
    if (effect.key == total::goodput.tag && !has_same_objectives) continue;
    effect.a = mean_over(a, source);
    effect.b = mean_over(b, source);
    if (effect.a || effect.b) effects.push_back(effect);
  }
  return effects;
}

}  // namespace replay
