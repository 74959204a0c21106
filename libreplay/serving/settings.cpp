#include "serving/settings.hpp"

#include <algorithm>
#include <span>

#include <fmt/ranges.h>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace replay::serving {
namespace {

constexpr uint64_t largest_pool = 1'000'000'000'000;

template <typename Count>
Setting count_setting(std::string_view key, Count& value, uint64_t min, uint64_t max,
                      std::string_view help, const char* unit = "TOKENS") {
  return {key, unit, help,
          [&value, min, max](std::string_view text) {
            value = static_cast<Count>(parse_count(trim(text), min, max));
          },
          [&value] { return fmt::to_string(value); }};
}

template <typename Choice>
Setting choice_setting(std::string_view key, Choice& value, std::span<const std::string_view> names,
                       std::string_view help) {
  const auto set = [&value, names](std::string_view text) {
    std::string wanted = lower_case(trim(text));
    std::ranges::replace(wanted, '_', '-');
    const auto name = std::ranges::find(names, wanted);
    if (name == names.end())
      fail("{} is unknown; use one of {}", in_quotes(text), fmt::join(names, ", "));
    value = static_cast<Choice>(name - names.begin());
  };
  return {key,
          fmt::to_string(fmt::join(names, "|")),
          help,
          set,
          [&value, names] { return std::string(names[static_cast<size_t>(value)]); },
          true};
}

Setting switch_setting(std::string_view key, bool& value, std::string_view help) {
  const auto set = [&value](std::string_view text) {
    const std::string word = lower_case(trim(text));
    value = word == "on" || word == "true" || word == "yes";
    if (!value && word != "off" && word != "false" && word != "no")
      fail("{} is neither on nor off", in_quotes(text));
  };
  return {key, "on|off", help, set, [&value] { return fmt::to_string(value); }};
}

Setting number_setting(std::string_view key, double& value, std::string_view help) {
  const auto set = [&value](std::string_view text) {
    value = to_number(trim(text)).value_or(-1);
    if (value < 0 || value > 1e6)
      fail("{} is not a number from 0 to 1,000,000; write it as 12.5", in_quotes(text));
  };
  return {key, "X", help, set, [&value] { return fmt::to_string(value); }};
}

Setting text_setting(std::string_view key, std::string& value) {
  return {key, "", "", [&value](std::string_view text) { value = printable(text, 300); },
          [&value] { return json_string(value); }};
}

}  // namespace

std::string Setting::flag() const {
  std::string name = fmt::format("--{}", key);
  std::ranges::replace(name, '_', '-');
  return name;
}

Settings settings_of(Deployment& deployment) {
  Settings settings{
      choice_setting("engine", deployment.engine, engine_names,
                     "The engine whose scheduler each worker runs"),
      count_setting("workers", deployment.workers, 1, limits::workers,
                    "The number of identical replicas", "N"),
      choice_setting(
          "router", deployment.router, router_names,
          "How requests reach the workers: round-robin, session, least-loaded, cache-aware or kv"),
      count_setting("kv_tokens", deployment.kv_tokens, 1, largest_pool,
                    "The size of each worker's KV cache on its GPUs, in tokens"),
      count_setting("page_size", deployment.page_size, 1, 65'536,
                    "The number of tokens in one KV block"),
      count_setting("batch_tokens", deployment.batch_tokens, 1, limits::tokens,
                    "The most tokens in one step: max_num_batched_tokens, or chunked_prefill_size"),
      count_setting(
          "max_running", deployment.max_running, 1, 1'000'000,
          "The most requests that a worker runs at once: max_num_seqs, or max_running_requests",
          "N"),
      count_setting("cpu_tokens", deployment.cpu_tokens, 0, largest_pool,
                    "A worker's cache in host memory; 0 for none"),
      count_setting(
          "load_back_rate", deployment.load_back_rate, 0, largest_pool,
          "How many tokens a second load from host memory; 0 for ten times the rate of prefill"),
      count_setting("template_tokens", deployment.template_tokens, 0, 4096,
                    "The number of tokens that the chat template adds to a prompt"),
      switch_setting("prefix_caching", deployment.prefix_caching, "Whether prefixes are reused"),
      switch_setting("async_scheduling", deployment.async_scheduling,
                     "Whether a step is planned while the one before it runs"),
      choice_setting(
          "admission", deployment.admission, admission_names,
          "vLLM starts a request if its next chunk fits or, in newer releases, its whole prompt"),
      count_setting("long_prefill_tokens", deployment.long_prefill_tokens, 0, limits::tokens,
                    "The most tokens of one prompt in a step: vLLM's long_prefill_token_threshold; "
                    "0 for no limit",
                    "N"),
      choice_setting("queue_order", deployment.queue_order, queue_order_names,
                     "The order in which SGLang takes waiting requests: its schedule_policy"),
      switch_setting("mixed_chunk", deployment.mixed_chunk,
                     "Whether SGLang prefills and decodes in one step: its enable_mixed_chunk")};
  settings[2].value = "NAME";
  return settings;
}

Settings settings_of(StepTime& step_time) {
  return {number_setting("floor_ms", step_time.floor_ms, "The shortest step"),
          number_setting("token_us", step_time.token_us, "Each token that a step computes"),
          number_setting("context_ns", step_time.context_ns,
                         "Each token that the step's requests already hold"),
          number_setting("attention_ns", step_time.attention_ns,
                         "Each pair of a prefilled token and an earlier one"),
          number_setting("delay_ms", step_time.delay_ms, "Each request, before it is queued")};
}

Settings settings_of(Calibration& calibration) {
  Reach& reach = calibration.reach;
  return {text_setting("run", calibration.run),
          text_setting("fitted", calibration.fitted),
          switch_setting("fits", calibration.fits, "If not, a simulation gives no latencies"),
          number_setting("error", calibration.error, "The worst of TTFT and ITL at p50 and p90"),
          choice_setting("engine", calibration.engine, engine_names, ""),
          count_setting("workers", calibration.workers, 1, limits::workers, ""),
          choice_setting("router", calibration.router, router_names, ""),
          count_setting("cpu_tokens", calibration.cpu_tokens, 0, largest_pool, ""),
          count_setting("longest_prompt", reach.prompt_tokens, 0, UINT32_MAX, ""),
          count_setting("most_running", reach.running, 0, UINT32_MAX, ""),
          count_setting("most_step_tokens", reach.step_tokens, 0, UINT64_MAX, ""),
          count_setting("most_context_tokens", reach.context_tokens, 0, UINT64_MAX, ""),
          count_setting("preemptions", calibration.preemptions, 0, UINT64_MAX, "")};
}

void write_settings(JsonWriter& json, const Settings& settings) {
  json.object([&] {
    for (const Setting& setting : settings)
      json.key(setting.key).raw(setting.is_word ? json_string(setting.get()) : setting.get());
  });
}

void apply_overrides(const Overrides& overrides, Deployment& deployment) {
  for (const Setting& setting : settings_of(deployment)) {
    const auto given = overrides.find(setting.key);
    if (given == overrides.end()) continue;
    try {
      setting.set(given->second);
    } catch (const Error& error) {
      fail("{}: {}", setting.key == "cpu_tokens" ? "--tier" : setting.flag(), error.what());
    }
  }
}

}  // namespace replay::serving
