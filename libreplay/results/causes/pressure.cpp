#include "results/causes/pressure.hpp"

#include <algorithm>

namespace replay {

PressureReader::PressureReader(const RunData& run)
    : interval_(run.info.server.metrics.interval), deployment_(run.scrapes) {
  const Engine* engine = deployment_.engine();
  // Another tool's export has only totals.
  if (engine == nullptr || run.is_from_other_tool()) return;
  const Counters all = deployment_.all();
  waiting_ = read_gauges(run, waiting_gauges(*engine, run.scrapes, all.sources), Combine::sum);
  // Without a model the stub preempts nothing, and its gauge counts what is merely cached.
  if (run.info.source != Source::stub || all.total(engine->preemptions))
    kv_usage_ =
        read_gauges(run, find_gauges(run.scrapes, all.sources, engine->kv_usage), Combine::max);
  const Counters workers = deployment_.prompt_side();
  for (const Located& gauge : find_gauges(run.scrapes, workers.sources, engine->waiting)) {
    if (!workers.counts || workers.counts(gauge))
      waiting_by_worker_.push_back(read_gauges(run, {gauge}, Combine::sum));
  }
}

Pressure PressureReader::over(Span span) const {
  Pressure pressure;
  if (waiting_.values.empty() && kv_usage_.values.empty()) return pressure;
  Counters counters = deployment_.all();
  counters.from = span.from;
  counters.to = span.to + scaled(interval_, 1.5);
  pressure.preemptions = counters.total(deployment_.engine()->preemptions);
  const Span wider{span.from - (interval_ / 2), span.to + (interval_ / 2)};
  if (const auto level = kv_usage_.over(wider)) pressure.kv_peak = level->max;
  if (const auto level = waiting_.over(wider)) pressure.most_waiting = level->max;
  return pressure;
}

std::optional<WorkerQueues> PressureReader::queues_over(Span span) const {
  std::vector<double> means;
  for (const Readings& worker : waiting_by_worker_) {
    if (const auto level = worker.over(span)) means.push_back(level->mean);
  }
  if (means.size() < 2) return std::nullopt;
  return WorkerQueues{std::ranges::max(means), std::ranges::min(means)};
}

}  // namespace replay
