#include "experiment/compare/effects.hpp"

#include <algorithm>
#include <array>

#include "report/engine_report.hpp"

namespace replay {
namespace {

std::vector<ShownSetting> all_settings_of(const Result& result) {
  const RunInfo& info = result.run.info;
  std::vector<ShownSetting> shown = show_settings(result.summary.engine);
  const auto add_first = [&](const char* key, const char* label, std::string value) {
    if (!value.empty()) shown.insert(shown.begin(), {key, label, std::move(value), true});
  };
  add_first("gpus", "GPUs", info.gpus ? std::to_string(*info.gpus) : "");
  add_first("model", "model", info.load.body.model);
  add_first("version", "version", result.summary.engine.version);
  add_first("engine", "engine", result.summary.engine.name);
  return shown;
}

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

std::vector<SettingPair> pair_settings(const Result& a, const Result& b) {
  std::vector<SettingPair> pairs;
  for (const auto& [key, label, value, is_main] : all_settings_of(a))
    pairs.push_back({key, label, value, std::nullopt, is_main});
  for (const auto& [key, label, value, is_main] : all_settings_of(b)) {
    const auto twin = std::ranges::find(pairs, key, &SettingPair::key);
    if (twin != pairs.end()) {
      twin->b = value;
    } else {
      pairs.push_back({key, label, std::nullopt, value, is_main});
    }
  }
  std::ranges::stable_partition(pairs, &SettingPair::is_main);
  return pairs;
}

std::string SettingPair::in_words(const std::optional<std::string>& value) const {
  return value ? printable(setting_in_words(key, *value), 60) : "n/a";
}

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
