#include "results/server/tested.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/limits.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"
#include "scrape/scraped_servers.hpp"

namespace replay {
namespace {

/// Settings of a simulation that are worth showing only where they are used.
constexpr auto optional_keys = std::to_array<std::string_view>(
    {"prefill_workers", "decode_workers", "prefill_kv_tokens", "transfer_rate",
     "local_prefill_tokens", "accept_length", "draft_tokens", "gpus_per_worker"});

/// What the workers say of each setting.
struct Claims {
  std::map<std::string, std::set<std::string>> by_key;
  size_t workers = 0;

  void add_count(const std::string& key, std::optional<double> count,
                 double most = limits::pool_tokens) {
    if (count >= 1.0 && count <= most) by_key[key].insert(fmt::format("{:.0f}", *count));
  }
};

/// Finds the gauges of a name, at all workers or at those of one role.
using FindGauges = std::function<std::vector<Located>(std::string_view name)>;

Claims claims_of_vllm(const FindGauges& find) {
  const std::vector<Located> configs = find("vllm:cache_config_info");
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
    // The blocks of a hybrid model are not all of one size. This label is of one engine.
    if (const auto tokens = to_number(series.label("kv_cache_size_tokens")); tokens >= 1.0)
      claims.add_count("kv_tokens", tokens);
    else if (page && blocks)
      claims.add_count("kv_tokens", std::floor(*blocks / static_cast<double>(ranks)) * *page);
    if (const auto caches = series.label("enable_prefix_caching");
        caches == "True" || caches == "False")
      claims.by_key["prefix_caching"].insert(lower_case(caches));
    // The releases that still have this option are older than admission by the whole prompt.
    if (!series.label("swap_space").empty()) claims.by_key["admission"].insert("chunk");
  }
  for (const Located& adapters : find("vllm:lora_requests_info"))
    claims.add_count("max_loras", to_number(adapters.series->label("max_lora")), limits::loras);
  return claims;
}

Claims claims_of_sglang(const FindGauges& find) {
  Claims claims{.by_key = {{"engine", {"sglang"}}}};
  for (const auto& [key, name] : {std::pair("kv_tokens", "sglang:max_total_num_tokens"),
                                  {"page_size", "sglang:page_size"},
                                  {"cpu_tokens", "sglang:hicache_host_total_tokens"}}) {
    const std::vector<Located> gauges = find(name);
    claims.workers = std::max(claims.workers, gauges.size());
    for (const Located& gauge : gauges) {
      for (const Series::Point& point : gauge.series->points) claims.add_count(key, point.value);
    }
  }
  return claims;
}

/// What SGLang's launch options say, where its gauges do not. Its sizes are those of one rank.
void add_options_of_sglang(const RunData& run, Claims& claims) {
  const auto text = [&](std::string_view name) { return run.info.server.engine.setting(name); };
  const auto add_count = [&](const char* key, std::optional<double> count,
                             double most = limits::pool_tokens) {
    if (!claims.by_key.contains(key)) claims.add_count(key, count, most);
  };
  const auto add_switch = [&](const char* key, std::string_view option, bool if_set) {
    if (is_one_of(text(option), {"true", "false"}))
      claims.by_key[key] = {fmt::to_string((text(option) == "true") == if_set)};
  };
  claims.by_key["engine"] = {"sglang"};
  const double ranks =
      std::clamp<double>(to_number(text("dp_size")).value_or(1), 1, limits::workers);
  if (claims.workers == 0 && ranks > 1)
    claims.workers = static_cast<size_t>(ranks) * run.info.server.urls.size();
  const auto pool = to_number(text("max_total_num_tokens"));
  add_count("kv_tokens", pool);
  add_count("page_size", to_number(text("page_size")), limits::page_size);
  if (const auto share = to_number(text("hicache_ratio"));
      text("enable_hierarchical_cache") == "true" && pool && share &&
      to_number(text("hicache_size")) <= 0.0)
    add_count("cpu_tokens", *pool * *share);

  const auto chunk = to_number(text("chunked_prefill_size"));  // -1 turns it off.
  const auto prefill = to_number(text("max_prefill_tokens"));
  if (chunk)
    add_count("batch_tokens", chunk > 0.0 && (!prefill || chunk < prefill) ? chunk : prefill,
              limits::tokens);
  add_count("max_running", to_number(text(sglang_running_limit)), limits::slots);
  if (const auto running = to_number(text("max_running_requests")))
    add_count("max_running",
              std::floor(*running / (text("enable_dp_attention") == "true" ? ranks : 1)),
              limits::slots);
  if (enum_named<serving::QueueOrder>(text("schedule_policy")))
    claims.by_key["queue_order"] = {std::string(text("schedule_policy"))};
  if (text("enable_priority_scheduling") == "true") claims.by_key["queue_order"] = {"priority"};
  if (text("enable_lora") == "true")
    add_count("max_loras", to_number(text("max_loras_per_batch")), limits::loras);
  add_switch("prefix_caching", "disable_radix_cache", false);
  add_switch("async_scheduling", "disable_overlap_schedule", false);
  add_switch("mixed_chunk", "enable_mixed_chunk", true);
}

/// Those of all workers, or of the workers with this role.
Claims claims_of(const ScrapedServers& scraped, std::optional<Role> role = std::nullopt) {
  const FindGauges find = [&](std::string_view name) {
    const Counters all = scraped.all();
    return role ? scraped.gauges_of(*role, {name})
                : find_gauges(all.histories, all.sources, {name});
  };
  if (scraped.engine() == &vllm_engine()) return claims_of_vllm(find);
  return scraped.engine() == &sglang_engine() ? claims_of_sglang(find) : Claims();
}

/// The prefill workers have the cache, and so the say on all but the decode workers' own pool.
Claims claims_of_pools(const ScrapedServers& scraped) {
  Claims claims = claims_of(scraped, Role::prefill);
  Claims of_decode = claims_of(scraped, Role::decode);
  if (claims.workers == 0 || of_decode.workers == 0) return claims_of(scraped);
  claims.add_count("prefill_workers", claims.workers);
  claims.add_count("decode_workers", of_decode.workers);
  const auto pool = std::exchange(claims.by_key["kv_tokens"], of_decode.by_key["kv_tokens"]);
  if (pool != claims.by_key["kv_tokens"]) claims.by_key["prefill_kv_tokens"] = pool;
  return claims;
}

void add_cache_config(const Counters& counters, EngineInfo& engine) {
  for (const Located& config :
       find_series(counters.histories, counters.sources, {"vllm:cache_config_info"})) {
    for (const auto& [name, value] : config.series->labels) {
      const bool names_worker = name == "engine" || name == "worker_addr" || name == "model_name";
      if (!names_worker && is_plain_setting(name, value)) engine.add_setting(name, value);
    }
  }
}

serving::Overrides settings_of(const RunData& run, bool with_launch_options) {
  serving::Overrides shown;
  if (run.info.simulation) {
    serving::Deployment simulated = run.info.simulation->deployment;
    for (const serving::ModelField& setting : fields_of(simulated))
      shown.emplace(setting.key, setting.get());
    return shown;
  }
  const ScrapedServers scraped(run.scrapes);
  Claims claims = scraped.is_disaggregated() ? claims_of_pools(scraped) : claims_of(scraped);
  if (with_launch_options && run.info.server.engine.name == "SGLang")
    add_options_of_sglang(run, claims);
  for (const auto& [key, values] : claims.by_key) {
    if (values.size() == 1) shown[key] = *values.begin();
  }
  if (scraped.is_disaggregated()) return shown;  // Its URLs are a router's.
  const size_t urls = run.info.server.urls.size();
  if (claims.workers > 0 || urls > 1)
    shown["workers"] = std::to_string(std::max(claims.workers, urls));
  // The client gives conversations to its URLs in turn.
  if (urls > 1 && urls >= claims.workers)
    shown["router"] = run.info.load.appends_history ? "session" : "round-robin";
  return shown;
}

}  // namespace

serving::Overrides shown_settings(const RunData& run) { return settings_of(run, true); }

EngineInfo engine_tested(const RunData& run) {
  EngineInfo engine = run.info.server.engine;
  const ScrapedServers scraped(run.scrapes);
  if (const auto& simulation = run.info.simulation) {
    engine.name = name_of(simulation->deployment.engine);
  } else if (run.info.source == Source::stub) {
    engine.name = "the stub";
  } else if (engine.name.empty() && scraped.engine() != nullptr) {
    engine.name = scraped.engine()->name;
  }
  add_cache_config(scraped.all(), engine);
  // The launch options are there already, under the engine's own names.
  for (const auto& [key, value] : settings_of(run, false)) {
    const bool is_inferred = !run.info.simulation && (key == "router" || key == "admission");
    const bool is_unused =
        std::ranges::count(optional_keys, key) > 0 && value == (key == "accept_length" ? "1" : "0");
    if (key != "engine" && !is_inferred && !is_unused) engine.settings.try_emplace(key, value);
  }
  // SGLang shows its pool even with its metrics off.
  if (const auto pool = engine.settings.find("max_total_num_tokens"); pool != engine.settings.end())
    engine.settings.try_emplace("kv_tokens", pool->second);
  return engine;
}

}  // namespace replay
