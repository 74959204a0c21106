#include "drive/simulated/samples.hpp"

#include <fmt/format.h>

#include "scrape/scrape_log.hpp"

namespace replay {

void Samples::expose(const Moment& moment, const serving::Deployment& deployment, bool has_times,
                     Exposition& scrape) {
  const auto& [time, counts, gauges, of_prefill] = moment;
  const bool is_first = scrape.samples.empty();
  size_t place = 0;
  const auto sample = [&](std::string_view name, auto value, const Labels& labels = {}) {
    if (is_first) scrape.samples.push_back({fmt::format("simulated:{}", name), labels});
    scrape.samples[place++].value = static_cast<double>(value);
  };
  const auto add = [&](std::string_view name, auto value, const Labels& labels = {}) {
    sample(name, value, labels);
    if (is_first)
      scrape.families[scrape.samples.back().name].type =
          name.ends_with("_total") ? "counter" : "gauge";
  };
  add("prompt_tokens_total", counts.prompt_tokens);
  add("gpu_hit_tokens_total", counts.gpu_hit_tokens);
  add("cpu_hit_tokens_total", counts.cpu_hit_tokens);
  add("output_tokens_total", counts.output_tokens);
  add("preemptions_total", counts.preemptions);
  add("evicted_tokens_total", gauges.evicted_tokens + of_prefill.evicted_tokens);
  add("loaded_back_tokens_total", counts.loaded_back_tokens);
  if (deployment.cpu_tokens > 0) {
    add("host_usage", static_cast<double>(gauges.host_used_tokens + of_prefill.host_used_tokens) /
                          (static_cast<double>(deployment.cpu_tokens) * deployment.workers));
  }
  if (deployment.speculates()) {
    add("draft_rounds_total", counts.draft_rounds);
    add("accepted_tokens_total", counts.accepted_tokens);
  }
  if (!has_times) return;
  const auto add_pool = [&](const serving::Gauges& pool, const Labels& labels) {
    add("kv_usage", pool.kv_usage, labels);
    add("running", pool.running, labels);
    add("waiting", pool.waiting + pool.awaiting_room, labels);
  };
  if (deployment.is_disaggregated()) {
    const Labels prefill{{"engine_type", "prefill"}};
    add_pool(gauges, {{"engine_type", "decode"}});
    add_pool(of_prefill, prefill);
    add("in_transfer",
        deployment.engine == serving::EngineKind::vllm ? gauges.receiving : of_prefill.pinned,
        prefill);
  } else {
    add_pool(gauges, {});
  }
  const serving::QueueTimes& queue = counts.queue_times;
  scrape.families["simulated:queue_seconds"].type = "histogram";
  for (size_t i = 0; i < queue.within.size(); ++i) {
    sample("queue_seconds_bucket", queue.within.at(i),
           is_first ? Labels{{"le", fmt::to_string(serving::QueueTimes::bounds.at(i))}} : Labels());
  }
  sample("queue_seconds_bucket", queue.count, {{"le", "+Inf"}});
  sample("queue_seconds_sum", queue.seconds);
  sample("queue_seconds_count", queue.count);
}

void Samples::take(const serving::Cluster& cluster, Nanos now) {
  all_.push_back({now, cluster.counts(), cluster.gauges(serving::Leg::decode),
                  cluster.gauges(serving::Leg::prefill)});
  if (all_.size() <= 2000) return;
  for (size_t i = 0; 2 * i < all_.size(); ++i) all_[i] = all_[2 * i];
  all_.resize((all_.size() + 1) / 2);
  interval_ *= 2;
}

std::string Samples::scrape_log(const serving::Deployment& deployment, bool has_times) const {
  ScrapeEncoder encoder(0);
  Exposition scrape;
  std::string lines;
  for (const Moment& moment : all_) {
    ScrapePhase phase = &moment == &all_.back() ? ScrapePhase::last : ScrapePhase::run;
    if (lines.empty()) phase = ScrapePhase::baseline;
    expose(moment, deployment, has_times, scrape);
    lines += encoder.encode(scrape, {phase, moment.time});
  }
  return lines;
}

}  // namespace replay
