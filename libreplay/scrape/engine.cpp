#include "scrape/engine.hpp"

#include <algorithm>
#include <iterator>

namespace replay {

const Engine* engine_of(const History& history) {
  // vLLM's router uses vLLM's names beside its own, and a Dynamo worker its engine's.
  for (const Engine* engine :
       {&atom_engine(), &vllm_router_engine(), &vllm_engine(), &sglang_engine(), &trtllm_engine(),
        &llamacpp_engine(), &dynamo_engine(), &simulation_engine()}) {
    const auto owns = [&](const auto& entry) { return engine->owns(entry.first); };
    if (std::ranges::any_of(history.by_name, owns)) return engine;
  }
  return nullptr;
}

std::vector<Located> waiting_gauges(const Engine& engine, std::span<const History> histories,
                                    std::span<const size_t> sources) {
  std::vector<Located> gauges = find_gauges(histories, sources, engine.waiting);
  for (const Engine::Names& queue : engine.other_queues)
    std::ranges::copy(find_gauges(histories, sources, queue), std::back_inserter(gauges));
  return gauges;
}

std::vector<Located> request_gauges(const Engine& engine, std::span<const History> histories,
                                    std::span<const size_t> sources) {
  std::vector<Located> gauges = find_gauges(histories, sources, engine.running);
  // A frontend counts the waiting requests among the running ones.
  if (!engine.is_frontend || gauges.empty())
    std::ranges::copy(waiting_gauges(engine, histories, sources), std::back_inserter(gauges));
  return gauges;
}

}  // namespace replay
