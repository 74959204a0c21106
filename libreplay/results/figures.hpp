// The figures of a set of requests: a whole run, one kind, one server or one slice of time.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "math/distribution.hpp"
#include "record/metric.hpp"
#include "results/arrivals.hpp"
#include "results/run_data.hpp"

namespace replay {

/// The figures that sum up many requests.
namespace total {

inline constexpr Naming requests{"request_count", "Request Count", "requests",
                                 "The requests that succeeded"};
inline constexpr Naming errors{
    "error_request_count", "Error Request Count", "requests",
    "The requests that failed, without those that were cancelled. It is absent if none failed"};
inline constexpr Naming completed{"completed_request_count", "Completed Request Count", "requests",
                                  "The requests that succeeded or failed"};
inline constexpr Naming error_rate{
    "request_error_rate", "Request Error Rate", "%",
    "The share of the completed requests that failed. It is absent if none failed"};
inline constexpr Naming overflows{
    "context_overflow_count", "Context Overflow Count", "requests",
    "In a run of agent trees: the requests that were longer than the server takes"};
inline constexpr Naming skipped_overflows{"skipped_context_overflow_count",
                                          "Skipped Context Overflow Count", "requests",
                                          "Under `replay profile` with lanes: those same requests, "
                                          "which AIPerf does not count as errors"};
inline constexpr Naming request_rate{"request_throughput", "Request Throughput", "requests/sec",
                                     "The rate of the requests that succeeded"};
inline constexpr Naming input_rate{"input_token_throughput", "Input Token Throughput", "tokens/sec",
                                   "The rate of the input tokens of the requests that succeeded"};
inline constexpr Naming output_rate{"output_token_throughput", "Output Token Throughput",
                                    "tokens/sec",
                                    "The rate of the output tokens of the requests that succeeded"};
inline constexpr Naming output_rate_per_gpu{
    "output_token_throughput_per_gpu", "Output Token Throughput Per GPU", "tokens/sec/gpu",
    "`output_token_throughput` divided by the number of GPUs, if `--gpus` or the model gives it"};
inline constexpr Naming token_rate{"total_token_throughput", "Total Token Throughput", "tokens/sec",
                                   "The rate of the input and output tokens together"};
inline constexpr Naming cache_read{
    "overall_usage_prompt_cache_read_pct", "Overall Usage Prompt Cache Read", "%",
    "The share of the prompt tokens that the replies reported as cached"};
inline constexpr Naming ideal_hits{
    "theoretical_prefix_cache_hit", "Theoretical Prefix Cache Hit", "%",
    "The share of the prompt tokens that a prefix cache of unlimited size would have held. For a "
    "Weka trace it is AIPerf's figure: the share of the hash ids that were seen before, in their "
    "recorded order"};
inline constexpr Naming concurrency{
    "effective_concurrency", "Effective Concurrency", "requests",
    "The distribution of the number of requests in flight, weighted by time"};
inline constexpr Naming duration{
    "benchmark_duration", "Benchmark Duration", "sec",
    "The time from the start of the first request to the last chunk, or the last failure"};
inline constexpr Naming good_requests{"good_request_count", "Good Request Count", "requests",
                                      "With `--slo`: the requests that met their objectives"};
inline constexpr Naming goodput{"goodput", "Goodput", "requests/sec",
                                "With `--slo`: the rate of the requests that met their objectives"};

/// All of the above, for the reference.
inline constexpr std::array all{
    requests,     errors,      completed,   error_rate,          overflows,  skipped_overflows,
    request_rate, input_rate,  output_rate, output_rate_per_gpu, token_rate, cache_read,
    ideal_hits,   concurrency, duration,    good_requests,       goodput};

}  // namespace total

/// The totals that are the sum of a metric, which is all their meaning.
inline constexpr auto token_totals = std::to_array<std::pair<Metric, Naming>>({
    {Metric::input_tokens, {"total_isl", "Total Input Sequence Length", "tokens"}},
    {Metric::output_tokens, {"total_osl", "Total Output Sequence Length", "tokens"}},
    {Metric::answer_tokens, {"total_output_tokens", "Total Output Tokens", "tokens"}},
    {Metric::reasoning_tokens, {"total_reasoning_tokens", "Total Reasoning Tokens", "tokens"}},
    {Metric::usage_prompt, {"total_usage_prompt_tokens", "Total Usage Prompt Tokens", "tokens"}},
    {Metric::usage_completion,
     {"total_usage_completion_tokens", "Total Usage Completion Tokens", "tokens"}},
    {Metric::usage_total, {"total_usage_total_tokens", "Total Usage Total Tokens", "tokens"}},
    {Metric::usage_reasoning,
     {"total_usage_reasoning_tokens", "Total Usage Reasoning Tokens", "tokens"}},
    {Metric::usage_cached,
     {"total_usage_prompt_cache_read_tokens", "Total Usage Prompt Cache Read Tokens", "tokens"}},
});

struct Figure {
  struct Fraction {
    uint64_t sum = 0;
    uint64_t count = 0;
  };

  Naming name;
  std::variant<double, Distribution> value;
  std::optional<Fraction> fraction;  // For a share whose two counts are given too.
};

/// Named results for some set of requests. What is unknown is left out.
struct Figures {
  std::vector<Figure> all;

  void add(const Naming& name, const std::optional<double>& value);
  void add(const Naming& name, const std::optional<Distribution>& value);

  /// Adds a total, or replaces it.
  void set(const Naming& name, const std::optional<double>& value);

  [[nodiscard]] std::optional<double> scalar(const Naming& name) const;
  /// A number of requests, which is left out where it is 0.
  [[nodiscard]] uint64_t count(const Naming& name) const {
    return static_cast<uint64_t>(scalar(name).value_or(0));
  }
  [[nodiscard]] std::optional<Distribution> distribution(const Naming& name) const;
  [[nodiscard]] std::optional<double> percentile(Metric metric, int rank) const;
  /// The maximum of a wait, or 0 if no request has it.
  [[nodiscard]] double longest(Metric wait) const;
  [[nodiscard]] bool has(const Naming& name) const;
};

std::vector<double> values_of(Records records, Metric metric);
/// Nothing if no record has the metric.
std::optional<double> sum_of(Records records, Metric metric);

/// Counts, throughputs over `window`, the reported hit rate, and the distributions of `metrics`.
Figures figures_of(const RunData& run, Records records, Nanos window,
                   std::span<const Metric> metrics);

/// The same, where the throughputs are those of `work` in place of the records' own.
Figures figures_of(const RunData& run, Records records, const Work& work, Nanos window,
                   std::span<const Metric> metrics);
/// Every figure, for the whole run.
Figures figures_of(const RunData& run);
/// Adds the sums of their tokens, and AIPerf's duration.
void add_totals(const RunData& run, Records records, Figures& figures);

/// Shares of prompt tokens.
struct HitRates {
  std::optional<double> ideal;      // With unlimited capacity, over the rows that were sent.
  std::optional<double> predicted;  // The same for the tiers that the run was given.
  std::optional<double> reported;
};

HitRates hit_rates(const RunData& run, Records records);

/// The share of prompt tokens that the replies said were cached. If any reply of the run said so,
/// the others count as 0, since vLLM and SGLang leave the field out on a miss.
std::optional<double> reported_hit_rate(const RunData& run, Records records);

/// The share of the prompt tokens by which the reported hits exceed what the trace and the chat
/// template can explain; 0 if they do not.
double unexplained_hits(const RunData& run);

/// Whether every reply called most of its prompt cached, so that no request of the run can have
/// brought those tokens. It needs no ideal hits, which a row with its own text lacks.
bool no_prompt_was_new(const RunData& run);

/// The number of requests in flight, as a function of time.
class Concurrency {
 public:
  explicit Concurrency(const RunData& run);

  /// Weighted by time, with idle time as 0. A percentile is the lowest level that was not exceeded
  /// for that share of the time. Nothing for an empty window, or for a run with no times.
  [[nodiscard]] std::optional<Distribution> over(Span window) const;

 private:
  struct Step {
    Nanos time;
    int64_t level;  // From `time` on.
  };
  bool is_timed_;
  std::vector<Step> steps_;
};

struct Slice {
  Span time;
  bool complete = true;  // False for a last slice that the end of the run cuts short.
  Records records;
};

/// A round width that cuts `span` into at most 75 windows.
Nanos window_width(Nanos span);
/// The same for the time from a run's first start to its last end.
Nanos window_width(const RunData& run);

/// Cuts the run into slices of `width` from its first request's start. A request belongs wholly to
/// the slice in which it started, and a slice in which none did is skipped.
std::vector<Slice> slices_of(const RunData& run, Nanos width);
/// Only the concurrency counts every request that overlaps the slice.
Figures figures_of(const RunData& run, const Slice& slice, const Concurrency& concurrency);

}  // namespace replay
