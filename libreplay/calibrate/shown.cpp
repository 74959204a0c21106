#include "calibrate/shown.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "scrape/deployment.hpp"

namespace replay {
namespace {

/// What the workers say of each setting.
struct Claims {
  std::map<std::string, std::set<std::string>> by_key;
  size_t workers = 0;

  void add_count(const std::string& key, std::optional<double> count) {
    if (count >= 1.0 && count < 1e15) by_key[key].insert(fmt::format("{:.0f}", *count));
  }
};

Claims claims_of_vllm(const Counters& counters) {
  const std::vector<Located> configs =
      find_series(counters.histories, counters.sources, {"vllm:cache_config_info"});
  Claims claims{.by_key = {{"engine", {"vllm"}}}, .workers = configs.size()};
  for (const Located& config : configs) {
    const Series& series = *config.series;
    const auto page = to_number(series.label("block_size"));
    const auto blocks = to_number(series.label("num_gpu_blocks"));
    // Each data-parallel engine of a server shows the blocks of all of them.
    const auto ranks = std::ranges::count_if(configs, [&](const Located& other) {
      return other.source == config.source &&
             other.series->label("worker_addr") == series.label("worker_addr");
    });
    claims.add_count("page_size", page);
    if (page && blocks)
      claims.add_count("kv_tokens", std::floor(*blocks / static_cast<double>(ranks)) * *page);
    if (const auto caches = series.label("enable_prefix_caching");
        caches == "True" || caches == "False")
      claims.by_key["prefix_caching"].insert(lower_case(caches));
    // The releases that still have this option are older than admission by the whole prompt.
    if (!series.label("swap_space").empty()) claims.by_key["admission"].insert("chunk");
  }
  return claims;
}

Claims claims_of_sglang(const Counters& counters) {
  Claims claims{.by_key = {{"engine", {"sglang"}}}};
  for (const auto& [key, name] : {std::pair("kv_tokens", "sglang:max_total_num_tokens"),
                                  {"page_size", "sglang:page_size"},
                                  {"cpu_tokens", "sglang:hicache_host_total_tokens"}}) {
    const std::vector<Located> gauges = find_gauges(counters.histories, counters.sources, {name});
    claims.workers = std::max(claims.workers, gauges.size());
    for (const Located& gauge : gauges) {
      for (const Series::Point& point : gauge.series->points) claims.add_count(key, point.value);
    }
  }
  return claims;
}

}  // namespace

serving::Overrides shown_settings(const RunData& run) {
  serving::Overrides shown;
  if (run.info.simulation) {
    serving::Deployment simulated = run.info.simulation->deployment;
    for (const serving::Setting& setting : settings_of(simulated))
      shown.emplace(setting.key, setting.get());
    return shown;
  }
  const Deployment deployment(run.scrapes);
  Claims claims;
  if (deployment.engine() == &vllm_engine()) claims = claims_of_vllm(deployment.all());
  if (deployment.engine() == &sglang_engine()) claims = claims_of_sglang(deployment.all());
  for (const auto& [key, values] : claims.by_key) {
    if (values.size() == 1) shown[key] = *values.begin();
  }
  const size_t urls = run.info.server.urls.size();
  if (claims.workers > 0 || urls > 1)
    shown["workers"] = std::to_string(std::max(claims.workers, urls));
  // The client gives conversations to its URLs in turn.
  if (urls > 1 && urls >= claims.workers)
    shown["router"] = run.info.load.appends_history ? "session" : "round-robin";
  return shown;
}

void refuse_unmodelled(const RunData& run, std::string_view name, bool engine_was_given) {
  const Deployment deployment(run.scrapes);
  if (deployment.is_disaggregated() || run.info.server.claims_fresh_hits) {
    fail(
        "{} is a run of prefill/decode disaggregation ({}), which is not simulated; calibrate on a "
        "run against workers that do both",
        name,
        deployment.is_disaggregated() ? "its metrics are of prefill or decode workers"
                                      : "the server called a new prompt cached, as a decode "
                                        "worker does");
  }
  const Engine* engine = deployment.engine();
  if (engine_was_given || run.info.simulation || engine == nullptr || engine->is_frontend ||
      engine == &vllm_engine() || engine == &sglang_engine())
    return;
  fail(
      "{} is a run of {}, and only the schedulers of vLLM and SGLang are simulated; to try one of "
      "those in its place, give --engine",
      name, engine->name);
}

}  // namespace replay
