#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "math/distribution.hpp"
#include "record/metric.hpp"
#include "results/run_data.hpp"

namespace replay {

/// The figures that sum up many requests.
namespace total {

inline constexpr Naming requests{"request_count", "Request Count", "requests"};
inline constexpr Naming errors{"error_request_count", "Error Request Count", "requests"};
inline constexpr Naming completed{"completed_request_count", "Completed Request Count", "requests"};
inline constexpr Naming error_rate{"request_error_rate", "Request Error Rate", "%"};
inline constexpr Naming overflows{"context_overflow_count", "Context Overflow Count", "requests"};
inline constexpr Naming skipped_overflows{"skipped_context_overflow_count",
                                          "Skipped Context Overflow Count", "requests"};
inline constexpr Naming request_rate{"request_throughput", "Request Throughput", "requests/sec"};
inline constexpr Naming input_rate{"input_token_throughput", "Input Token Throughput",
                                   "tokens/sec"};
inline constexpr Naming output_rate{"output_token_throughput", "Output Token Throughput",
                                    "tokens/sec"};
inline constexpr Naming output_rate_per_gpu{"output_token_throughput_per_gpu",
                                            "Output Token Throughput Per GPU", "tokens/sec/gpu"};
inline constexpr Naming token_rate{"total_token_throughput", "Total Token Throughput",
                                   "tokens/sec"};
inline constexpr Naming cache_read{"overall_usage_prompt_cache_read_pct",
                                   "Overall Usage Prompt Cache Read", "%"};
inline constexpr Naming ideal_hits{"theoretical_prefix_cache_hit", "Theoretical Prefix Cache Hit",
                                   "%"};
inline constexpr Naming concurrency{"effective_concurrency", "Effective Concurrency", "requests"};
inline constexpr Naming duration{"benchmark_duration", "Benchmark Duration", "sec"};
inline constexpr Naming good_requests{"good_request_count", "Good Request Count", "requests"};
inline constexpr Naming goodput{"goodput", "Goodput", "requests/sec"};

}  // namespace total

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

/// Every figure, for the whole run.
Figures figures_of(const RunData& run);

}  // namespace replay
