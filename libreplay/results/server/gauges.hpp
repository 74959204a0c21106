#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "results/run_data.hpp"
#include "scrape/counters.hpp"

namespace replay {

/// The level of something over a stretch of time.
struct Level {
  double mean = 0;
  double max = 0;
};

/// Readings at regular times.
struct Readings {
  std::vector<std::pair<Nanos, double>> values;

  [[nodiscard]] std::optional<Level> over(Span span) const;
};

enum class Combine : uint8_t { sum, max };

/// The combined value of `series` at each scrape interval of the run. A time at which one of their
/// endpoints had not answered for a while has no reading: the others' sum would be too low.
Readings read_gauges(const RunData& run, const std::vector<Located>& series, Combine combine);

/// Cumulative counts, by upper bound.
using Buckets = std::map<double, double>;

/// What a histogram shows of a percentile. Both are unset if it has no observations, or if the
/// percentile lies beyond the last finite bound.
struct BucketPercentile {
  /// Interpolated inside its bucket. Unset where that says nothing: in the first bucket, which
  /// spans all orders of magnitude below its bound, and in one that has all the observations.
  std::optional<double> estimate;
  std::optional<double> at_most;  // Its bucket's bound.
};

BucketPercentile bucket_percentile(const Buckets& buckets, double rank);

/// Interpolated in any bucket. `sum` is that of the observations, and shows how much of the first
/// bucket they can fill.
std::optional<double> estimate_percentile(const Buckets& buckets, double sum, double rank);

/// An `le` label as a number.
std::optional<double> bucket_bound(std::string_view label);

}  // namespace replay
