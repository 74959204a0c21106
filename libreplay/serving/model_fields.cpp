#include "serving/model_fields.hpp"

#include <algorithm>
#include <span>

#include <fmt/ranges.h>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace replay::serving {
namespace {

template <typename Count>
ModelField count_field(std::string_view key, Count& value, uint64_t min, uint64_t max,
                       std::string_view help, const char* unit = "TOKENS") {
  return {key, unit, help,
          [&value, min, max](std::string_view text) {
            value = static_cast<Count>(parse_count(trim(text), min, max));
          },
          [&value] { return fmt::to_string(value); }};
}

template <typename Choice>
ModelField choice_field(std::string_view key, Choice& value,
                        std::span<const std::string_view> names, std::string_view help) {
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

ModelField switch_field(std::string_view key, bool& value, std::string_view help) {
  const auto set = [&value](std::string_view text) {
    const std::string word = lower_case(trim(text));
    value = word == "on" || word == "true" || word == "yes";
    if (!value && word != "off" && word != "false" && word != "no")
      fail("{} is neither on nor off", in_quotes(text));
  };
  return {key, "on|off", help, set, [&value] { return fmt::to_string(value); }};
}

ModelField number_field(std::string_view key, double& value, std::string_view help,
                        uint64_t min = 0, uint64_t max = 1'000'000) {
  const auto set = [&value, min, max](std::string_view text) {
    value = to_number(trim(text)).value_or(-1);
    if (value < static_cast<double>(min) || value > static_cast<double>(max))
      fail("{} is not a number from {} to {}; write it as 2.5", in_quotes(text), min,
           format_count(max));
  };
  return {key, "X", help, set, [&value] { return fmt::to_string(value); }};
}

ModelField text_field(std::string_view key, std::string& value, std::string_view help) {
  return {key, "", help, [&value](std::string_view text) { value = printable(text, 300); },
          [&value] { return json_string(value); }};
}

}  // namespace

std::string ModelField::flag() const {
  std::string name = fmt::format("--{}", key);
  std::ranges::replace(name, '_', '-');
  return name;
}

ModelFields fields_of(Deployment& deployment) {
  ModelFields fields{
      choice_field("engine", deployment.engine, engine_names,
                   "The engine whose scheduler each worker runs"),
      count_field("workers", deployment.workers, 1, limits::workers,
                  "The number of identical replicas", "N"),
      choice_field(
          "router", deployment.router, router_names,
          "How requests reach the workers: round-robin, random, session, least-loaded, cache-aware "
          "or kv"),
      count_field("kv_tokens", deployment.kv_tokens, 1, limits::pool_tokens,
                  "The size of each worker's KV cache on its GPUs, in tokens"),
      count_field("page_size", deployment.page_size, 1, limits::page_size,
                  "The number of tokens in one KV block"),
      count_field("batch_tokens", deployment.batch_tokens, 1, limits::tokens,
                  "The most tokens in one step: max_num_batched_tokens, or chunked_prefill_size"),
      count_field(
          "max_running", deployment.max_running, 1, 1'000'000,
          "The most requests that a worker runs at once: max_num_seqs, or max_running_requests",
          "N"),
      count_field("cpu_tokens", deployment.cpu_tokens, 0, limits::pool_tokens,
                  "A worker's cache in host memory; 0 for none"),
      count_field(
          "load_back_rate", deployment.load_back_rate, 0, limits::pool_tokens,
          "How many tokens a second load from host memory; 0 for ten times the rate of prefill"),
      count_field("template_tokens", deployment.template_tokens, 0, 4096,
                  "The number of tokens that the chat template adds to a prompt"),
      switch_field("prefix_caching", deployment.prefix_caching, "Whether prefixes are reused"),
      switch_field("async_scheduling", deployment.async_scheduling,
                   "Whether a step is planned while the one before it runs"),
      choice_field(
          "admission", deployment.admission, enum_names<Admission>,
          "vLLM starts a request if its next chunk fits or, in newer releases, its whole prompt"),
      count_field("long_prefill_tokens", deployment.long_prefill_tokens, 0, limits::tokens,
                  "The most tokens of one prompt in a step: vLLM's long_prefill_token_threshold; "
                  "0 for no limit",
                  "N"),
      choice_field("queue_order", deployment.queue_order, enum_names<QueueOrder>,
                   "The order in which waiting requests start: first come, SGLang's longest "
                   "prefix match, or by priority"),
      count_field("max_loras", deployment.max_loras, 0, limits::loras,
                  "The most LoRA adapters in one batch; 0 for the engine's default, which is 1 in "
                  "vLLM and 8 in SGLang",
                  "N"),
      switch_field("mixed_chunk", deployment.mixed_chunk,
                   "Whether SGLang prefills and decodes in one step: its enable_mixed_chunk"),
      count_field("prefill_workers", deployment.prefill_workers, 0, limits::workers,
                  "The workers that only prefill, and hand each request to a decode worker", "N"),
      count_field("decode_workers", deployment.decode_workers, 0, limits::workers,
                  "The workers that decode what the prefill workers hand over", "N"),
      count_field("prefill_kv_tokens", deployment.prefill_kv_tokens, 0, limits::pool_tokens,
                  "The size of a prefill worker's KV cache; 0 for that of the decode workers"),
      count_field("transfer_rate", deployment.transfer_rate, 0, limits::pool_tokens,
                  "The KV tokens a second that the one link between the two pools moves"),
      count_field("local_prefill_tokens", deployment.local_prefill_tokens, 0, limits::tokens,
                  "A decode worker prefills a prompt itself if it lacks fewer tokens than this, "
                  "and under 70%. Dynamo's rule has 2048; 0 for never"),
      number_field("accept_length", deployment.accept_length,
                   "The tokens that a request gains in a step under speculative decoding; 1 for "
                   "none",
                   1, limits::draft_tokens / 2),
      count_field("draft_tokens", deployment.draft_tokens, 0, limits::draft_tokens,
                  "The draft tokens that a step verifies for each request; 0 for twice those that "
                  "are accepted",
                  "N"),
      count_field("gpus_per_worker", deployment.gpus_per_worker, 0, limits::gpus_per_worker,
                  "The GPUs of one worker", "N")};
  fields[2].value = "NAME";
  return fields;
}

ModelFields fields_of(StepTime& step_time) {
  return {number_field("floor_ms", step_time.floor_ms, "The shortest step"),
          number_field("token_us", step_time.token_us, "Each token that a step computes"),
          number_field("context_ns", step_time.context_ns,
                       "Each token that the step's requests already hold"),
          number_field("attention_ns", step_time.attention_ns,
                       "Each pair of a prefilled token and an earlier one"),
          number_field("delay_ms", step_time.delay_ms, "Each request, before it is queued"),
          number_field("batch_ms", step_time.batch_ms,
                       "How the shortest step grows with the square root of the batch"),
          number_field("prefill_ms", step_time.prefill_ms, "Each step that prefills"),
          number_field("transfer_ms", step_time.transfer_ms,
                       "Each transfer to a decode worker, beside its time on the link")};
}

ModelFields fields_of(Calibration& calibration) {
  Reach& reach = calibration.reach;
  return {text_field("run", calibration.run, "The runs, or the curve, that were fitted"),
          text_field("fitted", calibration.fitted,
                     "The step time as it was fitted, by which an edit is noticed"),
          switch_field("fits", calibration.fits,
                       "Whether the fit holds. If not, a simulation gives no latencies"),
          number_field("error", calibration.error,
                       "The worst error in TTFT and ITL at p50 and p90, or in a curve's figures"),
          choice_field("engine", calibration.engine, engine_names, "The run's engine"),
          count_field("workers", calibration.workers, 1, limits::workers,
                      "The run's number of workers"),
          choice_field("router", calibration.router, router_names, "The run's router"),
          count_field("cpu_tokens", calibration.cpu_tokens, 0, limits::pool_tokens,
                      "The run's cache in host memory"),
          switch_field("had_whole_workers", calibration.had_whole_workers,
                       "Whether a run had workers that both prefill and decode"),
          switch_field("had_curve", calibration.had_curve, "Whether a published curve was fitted"),
          switch_field("had_pools", calibration.had_pools,
                       "Whether a run had prefill and decode pools"),
          number_field("link_factor", calibration.link_factor,
                       "The factor by which the fitted transfer_rate may be off", 1, 100),
          number_field("accept_length", calibration.accept_length, "The run's accept_length"),
          count_field("longest_prompt", reach.prompt_tokens, 0, UINT32_MAX,
                      "The tokens of the run's longest prompt"),
          count_field("most_running", reach.running, 0, UINT32_MAX,
                      "The most requests in one step of the run"),
          count_field("most_step_tokens", reach.step_tokens, 0, UINT64_MAX,
                      "The most tokens that one step computed"),
          count_field("most_context_tokens", reach.context_tokens, 0, UINT64_MAX,
                      "The most tokens that the requests of one step held"),
          count_field("preemptions", calibration.preemptions, 0, UINT64_MAX,
                      "The number of preemptions in the run")};
}

void write_fields(JsonWriter& json, const ModelFields& fields) {
  json.object([&] {
    for (const ModelField& field : fields)
      json.key(field.key).raw(field.is_word ? json_string(field.get()) : field.get());
  });
}

bool is_pool_flag(std::string_view flag) {
  return std::ranges::any_of(pool_keys,
                             [&](std::string_view key) { return ModelField{key}.flag() == flag; });
}

void count_workers(Deployment& deployment, bool total_was_given) {
  const uint32_t in_pools = deployment.prefill_workers + deployment.decode_workers;
  if (in_pools == 0) return;
  if (deployment.prefill_workers == 0 || deployment.decode_workers == 0) {
    fail(
        "disaggregation takes at least one worker of each role; give both --prefill-workers and "
        "--decode-workers, or --workers alone for workers that do both");
  }
  if (total_was_given && deployment.workers != in_pools) {
    fail("--workers is {}, but --prefill-workers and --decode-workers add up to {}; leave it out",
         deployment.workers, in_pools);
  }
  deployment.workers = in_pools;
}

void apply_overrides(const Overrides& overrides, Deployment& deployment) {
  if (overrides.contains("workers")) deployment.prefill_workers = deployment.decode_workers = 0;
  for (const ModelField& field : fields_of(deployment)) {
    const auto given = overrides.find(field.key);
    if (given == overrides.end()) continue;
    try {
      field.set(given->second);
    } catch (const Error& error) {
      fail("{}: {}", field.key == "cpu_tokens" ? "--tier" : field.flag(), error.what());
    }
  }
  count_workers(deployment, overrides.contains("workers"));
}

void refuse_unused(const Overrides& overrides, const Deployment& deployment) {
  for (const std::string_view key : pool_keys) {
    if (!overrides.contains(key) || deployment.is_disaggregated()) continue;
    fail(
        "{} is for prefill and decode pools, and there are none; add --prefill-workers and "
        "--decode-workers, or leave it out",
        ModelField{key}.flag());
  }
  if (overrides.contains("transfer_rate") && deployment.transfer_rate == 0)
    fail("--transfer-rate: a link of 0 tokens a second moves nothing; give its speed, as in 500k");
  if (overrides.contains("gpus_per_worker") && deployment.gpus_per_worker == 0)
    fail("--gpus-per-worker: a worker has at least one GPU; give 1 or more");
  if (overrides.contains("draft_tokens") && !deployment.speculates())
    fail("--draft-tokens is for speculative decoding; add --accept-length, or leave it out");
  if (overrides.contains("local_prefill_tokens") && deployment.local_prefill_tokens > 0 &&
      !deployment.prefix_caching)
    fail(
        "--local-prefill-tokens has no effect, as no prompt is cached; leave it out, or give "
        "--prefix-caching on");
  if (overrides.contains("admission") && deployment.engine == EngineKind::sglang)
    fail("--admission is vLLM's, and the model is of SGLang; leave it out");
  if (overrides.contains("load_back_rate") && deployment.load_back_rate > 0 &&
      deployment.cpu_tokens == 0)
    fail(
        "--load-back-rate is the speed of a host tier, and there is none; add --tier cpu=TOKENS, "
        "or leave it out");
  if (deployment.prefix_caching || deployment.cpu_tokens == 0) return;
  if (overrides.contains("cpu_tokens") || overrides.contains("load_back_rate"))
    fail(
        "{} has no effect, as a host tier holds only cached prefixes; leave it out, or give "
        "--prefix-caching on",
        overrides.contains("cpu_tokens") ? "--tier cpu=" : "--load-back-rate");
}

}  // namespace replay::serving
