#include "results/server/stages.hpp"

#include <algorithm>

namespace replay {

double Stages::before_first_token() const {
  double sum = 0;
  for (const Stage stage : ttft_stages) sum += mean_in(stage);
  return sum;
}

std::optional<Bottleneck> Stages::bottleneck() const {
  if (before_first_token() == 0) return std::nullopt;
  const double at_prefill = mean_in(Stage::prefill_queue) + mean_in(Stage::prefill);
  const double in_transfer = mean_in(Stage::transfer);
  const double in_decode_queue = mean_in(Stage::decode_queue);
  const double pinned = in_transfer + (decode_allocates_first ? 0 : in_decode_queue);
  const bool prefill_is_blocked =
      prefill_kv_usage && prefill_kv_usage->mean >= 0.7 && pinned > mean_in(Stage::prefill);
  // A queue behind the prefill workers shows a stage that cannot even keep up with them.
  const bool queues_behind = pinned >= std::max(at_prefill / 2, 3.0);
  if (!prefill_is_blocked && !queues_behind && at_prefill >= std::max(in_transfer, in_decode_queue))
    return Bottleneck::prefill;
  if (in_transfer >= in_decode_queue) return Bottleneck::link;
  // They wait for a decode worker's memory. Much of it may be held for requests that are not there.
  const double held_for_prefill = decode_allocates_first ? mean_in(Stage::prefill_queue) : 0;
  const double much = std::max(mean_in(Stage::decode) / 3, 1.0);
  if (in_transfer >= much && (prefill_is_blocked || in_transfer >= held_for_prefill))
    return Bottleneck::link;
  return held_for_prefill >= std::max(much, mean_in(Stage::prefill)) ? Bottleneck::prefill
                                                                     : Bottleneck::decode;
}

StageReader::StageReader(const RunData& run, const ScrapedServers& scraped) {
  const EngineMetrics* engine = scraped.engine();
  if (!scraped.is_disaggregated() || engine == nullptr || run.scrapes_are_totals) return;
  const auto& simulation = run.info.simulation;
  decode_allocates_first_ = simulation
                                ? simulation->deployment.engine == serving::EngineKind::sglang
                                : engine == &sglang_engine();
  const auto read = [&](Role role, const EngineMetrics::Names& names, Combine combine) {
    return read_gauges(run, scraped.gauges_of(role, names), combine);
  };
  prefill_waiting_ = read(Role::prefill, engine->waiting, Combine::sum);
  prefill_running_ = read(Role::prefill, engine->running, Combine::sum);
  prefill_kv_usage_ = read(Role::prefill, engine->kv_usage, Combine::max);
  decode_running_ = read(Role::decode, engine->running, Combine::sum);
  decode_kv_usage_ = read(Role::decode, engine->kv_usage, Combine::max);
  preallocated_ = read(Role::decode, engine->preallocated, Combine::sum);

  std::vector<Located> waiting = scraped.gauges_of(Role::decode, engine->waiting);
  std::ranges::copy(scraped.gauges_of(Role::decode, engine->awaiting_room),
                    std::back_inserter(waiting));
  std::vector<Located> in_transfer = scraped.gauges_of(Role::prefill, engine->sending);
  // vLLM counts a request that awaits its KV cache as waiting, for the reason "deferred".
  const auto by_reason = scraped.gauges_of(Role::decode, engine->waiting_by_reason);
  if (!by_reason.empty()) waiting.clear();
  for (const Located& gauge : by_reason)
    (gauge.series->label("reason") == "deferred" ? in_transfer : waiting).push_back(gauge);
  decode_waiting_ = read_gauges(run, waiting, Combine::sum);
  in_transfer_ = read_gauges(run, in_transfer, Combine::sum);
}

std::optional<Stages> StageReader::over(Span span) const {
  Stages stages{{prefill_waiting_.over(span), prefill_running_.over(span), in_transfer_.over(span),
                 decode_waiting_.over(span), decode_running_.over(span)},
                prefill_kv_usage_.over(span),
                decode_kv_usage_.over(span),
                decode_allocates_first_};
  if (!stages.requests.front() || !stages.requests.back()) return std::nullopt;
  // SGLang's prefill workers count no request as running, but its decode workers hold pages for it.
  if (const auto held = preallocated_.over(span); held && stages.mean_in(Stage::prefill) == 0) {
    const double others = stages.mean_in(Stage::prefill_queue) + stages.mean_in(Stage::transfer);
    stages.requests.at(static_cast<size_t>(Stage::prefill)) = {std::max(held->mean - others, 0.0),
                                                               held->max};
  }
  return stages;
}

}  // namespace replay
