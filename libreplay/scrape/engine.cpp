#include "scrape/engine.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "base/units.hpp"

namespace replay {

const EngineMetrics* engine_of(const History& history) {
  // vLLM's router uses vLLM's names beside its own, and a Dynamo worker its engine's.
  for (const EngineMetrics* engine :
       {&atom_engine(), &vllm_router_engine(), &vllm_engine(), &sglang_engine(), &trtllm_engine(),
        &llamacpp_engine(), &dynamo_engine(), &simulation_engine()}) {
    const auto owns = [&](const auto& entry) { return engine->owns(entry.first); };
    if (std::ranges::any_of(history.by_name, owns)) return engine;
  }
  return nullptr;
}

std::vector<Located> waiting_gauges(const EngineMetrics& engine, std::span<const History> histories,
                                    std::span<const size_t> sources) {
  std::vector<Located> gauges = find_gauges(histories, sources, engine.waiting);
  for (const auto* queue :
       {&engine.awaiting_decode_worker, &engine.awaiting_room, &engine.preallocated})
    std::ranges::copy(find_gauges(histories, sources, *queue), std::back_inserter(gauges));
  return gauges;
}

std::vector<Located> request_gauges(const EngineMetrics& engine, std::span<const History> histories,
                                    std::span<const size_t> sources) {
  std::vector<Located> gauges = find_gauges(histories, sources, engine.running);
  // A frontend counts the waiting requests among the running ones.
  if (!engine.is_frontend || gauges.empty())
    std::ranges::copy(waiting_gauges(engine, histories, sources), std::back_inserter(gauges));
  return gauges;
}

bool is_within(const Amounts& part, const Amounts& whole) {
  return std::ranges::all_of(part, [&](const auto& entry) {
    const auto limit = whole.find(entry.first);
    return limit != whole.end() && entry.second <= limit->second;  // False for NaN.
  });
}

ServerHits hit_rates_of(const HitCounts& counts, std::optional<bool> kv_offload) {
  if (!counts.absent.empty()) return {.reason = counts.absent};
  if (!is_within(counts.prompt, counts.prompt)) {
    return {.reason =
                "a counter of prompt tokens was not scraped twice, is no count, or is there twice"};
  }
  const double prompt = total_of(counts.prompt);
  if (prompt == 0) return {.reason = "the server counted no prompt tokens"};
  const auto share = [&](const std::optional<Amounts>& hits) {
    return hits ? std::optional(total_of(*hits) / prompt) : std::nullopt;
  };
  const std::string impossible = "on one endpoint, hits are invalid or exceed its prompt tokens";
  if (counts.gpu && !is_within(*counts.gpu, counts.prompt)) return {.reason = impossible};

  Amounts all = counts.unsplit + counts.storage;
  for (const auto* tier : {&counts.gpu, &counts.cpu, &counts.disk, &counts.external}) {
    if (*tier) all = all + **tier;
  }
  const bool split = total_of(counts.unsplit) == 0;
  const auto but_for = [&](std::string reason) {
    return ServerHits{.gpu = split ? share(counts.gpu) : std::nullopt, .reason = std::move(reason)};
  };
  const bool offload_off = kv_offload == false;
  if (!is_within(all, counts.prompt)) return but_for(impossible);
  if (offload_off && share(counts.cpu) > 0.0)
    return but_for("offloading is declared off, yet the CPU tier has hits");
  if (!offload_off && !counts.gap.empty())
    return but_for(counts.gap + "; if nothing is offloaded, say so with --kv-offload off");

  ServerHits hits{.overall = share(all)};
  if (split)
    hits = {share(counts.gpu), share(counts.cpu), share(counts.disk), share(counts.external),
            hits.overall};
  if (offload_off && hits.gpu && !hits.cpu) hits.cpu = 0;
  if (hits.gpu && total_of(counts.storage) > 0) {
    hits.disk = hits.external = std::nullopt;
    hits.reason = fmt::format("{} came from storage of unknown kind, which may be a disk or remote",
                              format_share(share(counts.storage)));
  } else if (!hits.gpu || !hits.cpu || !hits.disk || !hits.external) {
    hits.reason = hits.gpu ? "the server has no counter for the other tiers"
                           : "the server does not say which tier hit";
  }
  return hits;
}

}  // namespace replay
