#include "drive/simulated/samples.hpp"

#include <fmt/format.h>

#include "scrape/scrape_log.hpp"

namespace replay {
namespace {

/// Under the names that scrape/engines/simulation.cpp reads.
Exposition exposition_of(const serving::Counts& counts, const serving::Gauges& gauges,
                         const serving::Deployment& deployment, bool has_times) {
  Exposition scrape;
  const auto sample = [&](std::string_view name, auto value, Labels labels = {}) {
    scrape.samples.push_back(
        {fmt::format("simulated:{}", name), std::move(labels), static_cast<double>(value)});
  };
  const auto add = [&](std::string_view name, auto value) {
    sample(name, value);
    scrape.families[scrape.samples.back().name].type =
        name.ends_with("_total") ? "counter" : "gauge";
  };
  add("prompt_tokens_total", counts.prompt_tokens);
  add("gpu_hit_tokens_total", counts.gpu_hit_tokens);
  add("cpu_hit_tokens_total", counts.cpu_hit_tokens);
  add("output_tokens_total", counts.output_tokens);
  add("preemptions_total", counts.preemptions);
  add("evicted_tokens_total", gauges.evicted_tokens);
  add("loaded_back_tokens_total", counts.loaded_back_tokens);
  if (deployment.cpu_tokens > 0) {
    add("host_usage", static_cast<double>(gauges.host_used_tokens) /
                          (static_cast<double>(deployment.cpu_tokens) * deployment.workers));
  }
  if (!has_times) return scrape;
  add("kv_usage", gauges.kv_usage);
  add("running", gauges.running);
  add("waiting", gauges.waiting);
  const serving::QueueTimes& queue = counts.queue_times;
  scrape.families["simulated:queue_seconds"].type = "histogram";
  for (size_t i = 0; i < queue.within.size(); ++i) {
    sample("queue_seconds_bucket", queue.within.at(i),
           {{"le", fmt::to_string(serving::QueueTimes::bounds.at(i))}});
  }
  sample("queue_seconds_bucket", queue.count, {{"le", "+Inf"}});
  sample("queue_seconds_sum", queue.seconds);
  sample("queue_seconds_count", queue.count);
  return scrape;
}

}  // namespace

void Samples::take(const serving::Cluster& cluster, Nanos now) {
  all_.push_back({now, cluster.counts(), cluster.gauges()});
  if (all_.size() <= 2000) return;
  for (size_t i = 0; 2 * i < all_.size(); ++i) all_[i] = all_[2 * i];
  all_.resize((all_.size() + 1) / 2);
  interval_ *= 2;
}

std::string Samples::scrape_log(const serving::Deployment& deployment, bool has_times) const {
  ScrapeEncoder encoder(0);
  std::string lines;
  for (const Moment& moment : all_) {
    ScrapePhase phase = &moment == &all_.back() ? ScrapePhase::last : ScrapePhase::run;
    if (lines.empty()) phase = ScrapePhase::baseline;
    lines += encoder.encode(exposition_of(moment.counts, moment.gauges, deployment, has_times),
                            {phase, moment.time});
  }
  return lines;
}

}  // namespace replay
