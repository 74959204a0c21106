#include "scrape/engine.hpp"

#include <algorithm>

namespace replay {
namespace {

/// A Dynamo worker exports its engine's names beside Dynamo's own, so the frontend comes last.
const Engine* recognise(const auto& items, const auto& name_of) {
  for (const Engine* engine : {&atom_engine(), &vllm_engine(), &sglang_engine(), &trtllm_engine(),
                               &llamacpp_engine(), &dynamo_engine()}) {
    if (std::ranges::any_of(items, engine->owns, name_of)) return engine;
  }
  return nullptr;
}

const Engine* engine_in(const Exposition& scrape) {
  return recognise(scrape.samples,
                   [](const Sample& sample) { return canonical_metric_name(sample.name); });
}

}  // namespace

const Engine* engine_of(const History& history) {
  return recognise(history.by_name,
                   [](const auto& entry) { return std::string_view(entry.first); });
}

Nanos settling_time(const Exposition& scrape) {
  const Engine* engine = engine_in(scrape);
  return engine != nullptr ? engine->settling_time : Engine().settling_time;
}

std::optional<double> requests_inside(const Exposition& scrape) {
  const Engine* engine = engine_in(scrape);
  if (engine == nullptr) return std::nullopt;
  std::optional<double> count;
  for (const Sample& sample : scrape.samples) {
    const auto is_in = [name = canonical_metric_name(sample.name)](const Engine::Names& names) {
      return std::ranges::count(names, name, canonical_metric_name) > 0;
    };
    if (is_in(engine->running) || is_in(engine->waiting)) count = count.value_or(0) + sample.value;
  }
  return count;
}

}  // namespace replay
