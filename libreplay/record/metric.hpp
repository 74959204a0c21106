#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace replay {

/// What is measured for each request, in the order of `metric_table`.
enum class Metric : uint8_t {
  ttft,
  second_token,
  first_output_token,
  latency,
  decode,
  full_decode,
  itl,
  full_itl,
  output_rate,
  full_output_rate,
  prefill_rate,
  e2e_rate,
  input_tokens,
  output_tokens,
  answer_tokens,
  reasoning_tokens,
  usage_prompt,
  usage_completion,
  usage_total,
  usage_reasoning,
  usage_cached,
  error_input_tokens,
  lateness,
  concurrency_wait,
  ttft_from_due,
  latency_from_due,
  read_delay,
  ideal_cached,
  predicted_cached,
  turn_wait,
  prefill_rounds,
  // The parts of the TTFT in a simulation of prefill and decode pools.
  prefill_queue,
  prefill,
  transfer,
  decode_queue,
  // These follow from the others when a record is read, and are not in the file.
  ttft_from_ready,
  latency_from_ready,
  longest_stall,
};

/// How a figure is called in JSON and in CSV, what it counts in, and its definition.
struct Naming {
  std::string_view tag;
  std::string_view label;
  std::string_view unit;
  std::string_view
      meaning;  // For `replay generate reference`, which says what start and chunk mean.
};

inline constexpr auto metric_table = std::to_array<Naming>({
    {"time_to_first_token", "Time to First Token", "ms",
     "TTFT: the time from the start to the first chunk. Reasoning counts"},
    {"time_to_second_token", "Time to Second Token", "ms",
     "The time from the first chunk to the second"},
    {"time_to_first_output_token", "Time to First Output Token", "ms",
     "The time from the start to the first chunk that is not reasoning"},
    {"request_latency", "Request Latency", "ms",
     "The time from the start to the last chunk or, with no chunk, to the end of the reply"},
    {"decode_duration", "Decode Duration", "ms", "The time from the first chunk to the last"},
    {"full_decode_duration", "Full Decode Duration", "ms",
     "The time from the first chunk to the end of the reply"},
    {"inter_token_latency", "Inter Token Latency", "ms",
     "ITL: `decode_duration` divided by the output tokens after the first. A reply of one token or "
     "one chunk has none. It is corrected, or left out, if over a tenth of the tokens were not "
     "made between the first chunk and the last"},
    {"full_response_inter_token_latency", "Full Response Inter Token Latency", "ms",
     "The same as `inter_token_latency`, from `full_decode_duration`"},
    {"output_token_throughput_per_user", "Output Token Throughput Per User", "tokens/sec/user",
     "One divided by `inter_token_latency`"},
    {"full_response_output_token_throughput_per_user",
     "Full Response Output Token Throughput Per User", "tokens/sec/user",
     "One divided by `full_response_inter_token_latency`"},
    {"prefill_throughput_per_user", "Prefill Throughput Per User", "tokens/sec/user",
     "The input tokens divided by `time_to_first_token`"},
    {"e2e_output_token_throughput", "E2E Output Token Throughput", "tokens/sec/user",
     "The output tokens divided by `request_latency`"},
    {"input_sequence_length", "Input Sequence Length", "tokens",
     "The input tokens, from the reply's `usage`. If that is missing or says 0, they are the "
     "trace's, and the record is marked `estimated`"},
    {"output_sequence_length", "Output Sequence Length", "tokens",
     "The output tokens, reasoning included, from the reply's `usage`. If that is missing or says "
     "0, the chunks are counted, and the record is marked `estimated`"},
    {"output_token_count", "Output Token Count", "tokens",
     "The output tokens that are not reasoning"},
    {"reasoning_token_count", "Reasoning Token Count", "tokens",
     "The output tokens that `usage` counts as reasoning"},
    {"usage_prompt_tokens", "Usage Prompt Tokens", "tokens",
     "The prompt tokens, as the server reported them"},
    {"usage_completion_tokens", "Usage Completion Tokens", "tokens",
     "The completion tokens, as the server reported them"},
    {"usage_total_tokens", "Usage Total Tokens", "tokens",
     "The total tokens, as the server reported them"},
    {"usage_reasoning_tokens", "Usage Reasoning Tokens", "tokens",
     "The reasoning tokens, as the server reported them"},
    {"usage_prompt_cache_read_tokens", "Usage Prompt Cache Read Tokens", "tokens",
     "The prompt tokens that the server reported as cached, in its `cached_tokens`"},
    {"error_isl", "Error Input Sequence Length", "tokens",
     "The input tokens of a request that did not succeed, by the trace"},
    {"schedule_lateness", "Schedule Lateness", "ms",
     "How late the client itself was: the time from when the request was due to its start, less "
     "`concurrency_wait` and `turn_wait`"},
    {"concurrency_wait", "Concurrency Wait", "ms",
     "How long `--concurrency` held the request back"},
    {"time_to_first_token_from_due", "Time to First Token From Due", "ms",
     "The TTFT that a user who arrived at the due time would have seen"},
    {"request_latency_from_due", "Request Latency From Due", "ms",
     "The latency that a user who arrived at the due time would have seen"},
    {"read_delay", "Read Delay", "ms",
     "How long the first chunk may have waited for the client to read it"},
    {"ideal_cached_tokens", "Ideal Cached Tokens", "tokens",
     "The prompt tokens that a prefix cache of unlimited size would have held"},
    {"predicted_cached_tokens", "Predicted Cached Tokens", "tokens",
     "The prompt tokens that a prefix cache of the sizes in `--tier` would have held"},
    {"turn_wait", "Turn Wait", "ms",
     "How long past its timestamp a turn waited for the turn before it"},
    {"prefill_rounds", "Prefill Rounds", "steps",
     "In a simulation: the engine's steps that prefilled the prompt, those after a preemption "
     "included"},
    {"prefill_queue_time", "Prefill Queue Time", "ms",
     "In a simulation of prefill and decode pools: the part of the TTFT before the prefill began, "
     "with the model's `delay_ms`"},
    {"prefill_time", "Prefill Time", "ms",
     "In a simulation of pools: the part of the TTFT that the prefill took"},
    {"transfer_time", "Transfer Time", "ms",
     "In a simulation of pools: the part of the TTFT that moving the KV cache to the decode worker "
     "took"},
    {"decode_queue_time", "Decode Queue Time", "ms",
     "In a simulation of pools: the rest of the TTFT, spent at the decode worker. It includes "
     "vLLM's first step there"},
    {"time_to_first_token_from_ready", "Time to First Token From Ready", "ms",
     "The TTFT from when the request could first be sent: `time_to_first_token_from_due` less "
     "`turn_wait`. Objectives are on this TTFT. It is in the summary only"},
    {"request_latency_from_ready", "Request Latency From Ready", "ms",
     "The latency from when the request could first be sent: `request_latency_from_due` less "
     "`turn_wait`. Objectives are on this latency. It is in the summary only"},
    {"longest_stall", "Longest Stall", "ms",
     "The longest gap between two chunks of the reply. It is in the summary only"},
});

/// The one metric that is a list: the gaps between a reply's chunks.
inline constexpr Naming chunk_gaps{"inter_chunk_latency", "Inter Chunk Latency", "ms",
                                   "The list of the gaps between the reply's chunks. Past a "
                                   "million gaps, the summary's percentiles are within 0.1%"};

inline constexpr auto all_metrics = [] {
  std::array<Metric, metric_table.size()> metrics{};
  for (size_t i = 0; i < metrics.size(); ++i) metrics.at(i) = static_cast<Metric>(i);
  return metrics;
}();
static_assert(all_metrics.back() == Metric::longest_stall);

inline constexpr auto metric_tags = [] {
  std::array<std::string_view, metric_table.size()> tags{};
  for (size_t i = 0; i < tags.size(); ++i) tags.at(i) = metric_table.at(i).tag;
  return tags;
}();

constexpr const Naming& naming(Metric metric) {
  return metric_table.at(static_cast<size_t>(metric));
}

/// A request's value for each metric that it has.
class Metrics {
 public:
  Metrics() { values_.fill(std::numeric_limits<double>::quiet_NaN()); }

  std::optional<double> operator[](Metric metric) const {
    const double value = values_.at(static_cast<size_t>(metric));
    return std::isfinite(value) ? std::optional(value) : std::nullopt;
  }
  void clear(Metric metric) { set(metric, std::numeric_limits<double>::quiet_NaN()); }
  void set(Metric metric, std::optional<double> value) {
    if (value) values_.at(static_cast<size_t>(metric)) = *value;
  }

 private:
  std::array<double, metric_table.size()> values_{};
};

}  // namespace replay
