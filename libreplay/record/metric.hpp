#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace replay {

/// What is measured for each request, in the order of `metric_table`. docs/results.md defines them.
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

/// How a figure is called in JSON and in CSV, and what it counts in.
struct Naming {
  std::string_view tag;
  std::string_view label;
  std::string_view unit;
};

inline constexpr auto metric_table = std::to_array<Naming>({
    {"time_to_first_token", "Time to First Token", "ms"},
    {"time_to_second_token", "Time to Second Token", "ms"},
    {"time_to_first_output_token", "Time to First Output Token", "ms"},
    {"request_latency", "Request Latency", "ms"},
    {"decode_duration", "Decode Duration", "ms"},
    {"full_decode_duration", "Full Decode Duration", "ms"},
    {"inter_token_latency", "Inter Token Latency", "ms"},
    {"full_response_inter_token_latency", "Full Response Inter Token Latency", "ms"},
    {"output_token_throughput_per_user", "Output Token Throughput Per User", "tokens/sec/user"},
    {"full_response_output_token_throughput_per_user",
     "Full Response Output Token Throughput Per User", "tokens/sec/user"},
    {"prefill_throughput_per_user", "Prefill Throughput Per User", "tokens/sec/user"},
    {"e2e_output_token_throughput", "E2E Output Token Throughput", "tokens/sec/user"},
    {"input_sequence_length", "Input Sequence Length", "tokens"},
    {"output_sequence_length", "Output Sequence Length", "tokens"},
    {"output_token_count", "Output Token Count", "tokens"},
    {"reasoning_token_count", "Reasoning Token Count", "tokens"},
    {"usage_prompt_tokens", "Usage Prompt Tokens", "tokens"},
    {"usage_completion_tokens", "Usage Completion Tokens", "tokens"},
    {"usage_total_tokens", "Usage Total Tokens", "tokens"},
    {"usage_reasoning_tokens", "Usage Reasoning Tokens", "tokens"},
    {"usage_prompt_cache_read_tokens", "Usage Prompt Cache Read Tokens", "tokens"},
    {"error_isl", "Error Input Sequence Length", "tokens"},
    {"schedule_lateness", "Schedule Lateness", "ms"},
    {"concurrency_wait", "Concurrency Wait", "ms"},
    {"time_to_first_token_from_due", "Time to First Token From Due", "ms"},
    {"request_latency_from_due", "Request Latency From Due", "ms"},
    {"read_delay", "Read Delay", "ms"},
    {"ideal_cached_tokens", "Ideal Cached Tokens", "tokens"},
    {"predicted_cached_tokens", "Predicted Cached Tokens", "tokens"},
    {"turn_wait", "Turn Wait", "ms"},
    {"prefill_rounds", "Prefill Rounds", "steps"},
    {"prefill_queue_time", "Prefill Queue Time", "ms"},
    {"prefill_time", "Prefill Time", "ms"},
    {"transfer_time", "Transfer Time", "ms"},
    {"decode_queue_time", "Decode Queue Time", "ms"},
    {"time_to_first_token_from_ready", "Time to First Token From Ready", "ms"},
    {"request_latency_from_ready", "Request Latency From Ready", "ms"},
    {"longest_stall", "Longest Stall", "ms"},
});

/// The one metric that is a list: the gaps between a reply's chunks.
inline constexpr Naming chunk_gaps{"inter_chunk_latency", "Inter Chunk Latency", "ms"};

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
