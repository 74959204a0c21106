#include "results/server/gauges.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace replay {
namespace {

/// The bucket in which a percentile lies.
struct FoundBucket {
  double lower = 0;
  double upper = 0;
  double count = 0;
  double count_below = 0;  // Of its observations, those below the percentile.

  [[nodiscard]] double interpolated() const {
    return lower + ((upper - lower) * count_below / count);
  }
};

std::optional<FoundBucket> bucket_at(const Buckets& buckets, double rank) {
  if (buckets.empty() || buckets.rbegin()->second <= 0) return std::nullopt;
  const double wanted = rank / 100 * buckets.rbegin()->second;
  double lower = std::min(buckets.begin()->first, 0.0);
  double below = 0;
  for (const auto& [bound, count] : buckets) {
    if (std::isinf(bound)) break;
    if (count >= wanted) return FoundBucket{lower, bound, count - below, wanted - below};
    lower = bound;
    below = count;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Level> Readings::over(Span span) const {
  const auto time_of = &std::pair<Nanos, double>::first;
  const auto first = std::ranges::lower_bound(values, span.from, {}, time_of);
  const auto end = std::ranges::lower_bound(values, span.to, {}, time_of);
  if (first >= end) return std::nullopt;
  Level level{0, first->second};
  for (const auto& [time, value] : std::span(first, end)) {
    level.mean += value;
    level.max = std::max(level.max, value);
  }
  level.mean /= static_cast<double>(end - first);
  return level;
}

Readings read_gauges(const RunData& run, const std::vector<Located>& series, Combine combine) {
  Readings readings;
  if (series.empty()) return readings;
  const Nanos interval = run.info.server.metrics.interval;
  const Span window = run.window();
  // The clock of the first endpoint sets the times, and the others' nearest scrapes are used.
  for (const Nanos time : series.front().history->times) {
    if (time > window.to) break;
    std::optional<double> combined;
    for (const Located& found : series) {
      const size_t scrape = found.history->scrape_at(time + interval / 2);
      const bool stale = std::chrono::abs(time - found.history->times[scrape]) > 2 * interval + 5s;
      const auto value =
          stale ? std::numeric_limits<double>::quiet_NaN() : found.series->value_at(scrape);
      if (!value) continue;
      const bool adds = combine == Combine::sum || std::isnan(*value);
      combined = adds ? combined.value_or(0) + *value : std::max(combined.value_or(*value), *value);
    }
    // The baseline is from before the run, when the server was idle.
    if (combined && !std::isnan(*combined) && time >= window.from)
      readings.values.emplace_back(time, *combined);
  }
  return readings;
}

BucketPercentile bucket_percentile(const Buckets& buckets, double rank) {
  const auto bucket = bucket_at(buckets, rank);
  if (!bucket) return {};
  const bool says_nothing =
      bucket->upper == buckets.begin()->first || bucket->count >= buckets.rbegin()->second;
  return {says_nothing ? std::nullopt : std::optional(bucket->interpolated()), bucket->upper};
}

std::optional<double> estimate_percentile(const Buckets& buckets, double sum, double rank) {
  auto bucket = bucket_at(buckets, rank);
  if (!bucket) return std::nullopt;
  if (bucket->upper == buckets.begin()->first && bucket->upper > 0 && sum >= 0) {
    for (auto later = std::next(buckets.begin()); later != buckets.end(); ++later)
      sum -= std::prev(later)->first * (later->second - std::prev(later)->second);
    // Spread evenly from 0, the first bucket's observations would reach twice their mean.
    bucket->upper = std::clamp(2 * sum / bucket->count, 0.0, bucket->upper);
  }
  return bucket->interpolated();
}

std::optional<double> bucket_bound(std::string_view label) {
  if (lower_case(label).starts_with("+inf") || lower_case(label).starts_with("inf")) {
    return std::numeric_limits<double>::infinity();
  }
  return to_number(label);
}

}  // namespace replay
