#include "math/distribution.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <boost/sort/pdqsort/pdqsort.hpp>

namespace replay {
namespace {

constexpr size_t most_exact_values = size_t{1} << 20U;

// A bucket holds the durations whose leading 11 bits are equal, so its middle is within 1/2048 of
// each of them. Those are the exponent and the first 10 bits of a double's mantissa. The first
// bucket, which begins at 0.5, is for 0.
constexpr unsigned dropped_bits = 42;
constexpr uint64_t first_bucket = std::bit_cast<uint64_t>(0.5) >> dropped_bits;

constexpr size_t bucket_of(double nanoseconds) {
  return (std::bit_cast<uint64_t>(std::max(nanoseconds, 0.5)) >> dropped_bits) - first_bucket;
}

double middle_ms(size_t bucket) {
  const auto start_of = [](size_t place) {
    return std::floor(std::bit_cast<double>((first_bucket + place) << dropped_bits));
  };
  return (start_of(bucket) + std::max(start_of(bucket + 1) - 1, start_of(bucket))) / 2 / 1e6;
}

double interpolate(uint64_t count, double rank, const auto& value_at) {
  const double place = rank / 100 * static_cast<double>(count - 1);
  const auto below = static_cast<uint64_t>(place);
  const double low = value_at(below);
  const double high = value_at(std::min(below + 1, count - 1));
  return low + ((place - static_cast<double>(below)) * (high - low));
}

}  // namespace

double Distribution::percentile(int rank) const {
  const auto* found = std::ranges::find(percentile_ranks, rank);
  return percentiles.at(static_cast<size_t>(found - percentile_ranks.begin()));
}

double percentile_of(std::span<const double> sorted, double rank) {
  return interpolate(sorted.size(), rank, [&](uint64_t place) { return sorted[place]; });
}

double percentile_or_zero(std::vector<double> values, double rank) {
  boost::sort::pdqsort(values.begin(), values.end());
  return values.empty() ? 0 : percentile_of(values, rank);
}

std::optional<Distribution> distribution_of(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  boost::sort::pdqsort(values.begin(), values.end());  // It mispredicts fewer branches.
  const auto count = static_cast<double>(values.size());
  Distribution result{.count = values.size(),
                      .sum = std::accumulate(values.begin(), values.end(), 0.0),
                      .min = values.front(),
                      .max = values.back()};
  result.mean = result.sum / count;
  double squares = 0;
  for (const double value : values) squares += (value - result.mean) * (value - result.mean);
  result.deviation = std::sqrt(squares / count);
  std::ranges::transform(percentile_ranks, result.percentiles.begin(),
                         [&](int rank) { return percentile_of(values, rank); });
  return result;
}

std::optional<Distribution> distribution_of_repeated(std::vector<Repeated> values) {
  std::erase_if(values, [](const Repeated& run) { return run.count == 0; });
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values, {}, &Repeated::value);
  Distribution result{.min = values.front().value, .max = values.back().value};
  std::vector<uint64_t> ends;
  ends.reserve(values.size());
  for (const auto& [value, count] : values) {
    ends.push_back(result.count += count);
    result.sum += value * static_cast<double>(count);
  }
  result.mean = result.sum / static_cast<double>(result.count);
  double squares = 0;
  for (const auto& [value, count] : values) {
    squares += (value - result.mean) * (value - result.mean) * static_cast<double>(count);
  }
  result.deviation = std::sqrt(squares / static_cast<double>(result.count));
  const auto value_at = [&](uint64_t place) {
    return values[static_cast<size_t>(std::ranges::upper_bound(ends, place) - ends.begin())].value;
  };
  std::ranges::transform(percentile_ranks, result.percentiles.begin(),
                         [&](int rank) { return interpolate(result.count, rank, value_at); });
  return result;
}

void DurationPool::add_gaps(std::span<const Nanos> times) {
  if (times.size() < 2) return;
  const auto gap_before = [&](size_t i) { return std::max(times[i] - times[i - 1], 0ns); };
  count_ += times.size() - 1;
  if (count_ <= most_exact_values) {
    first_values_.reserve(most_exact_values);  // It takes memory only as it is filled.
    for (size_t i = 1; i < times.size(); ++i) first_values_.push_back(to_ms(gap_before(i)));
  } else {
    first_values_ = std::vector<double>();
  }
  buckets_.resize(bucket_of(0x1p63) + 1);
  // Locals, which stay in registers.
  Nanos min = min_;
  Nanos max = max_;
  Nanos sum{};
  double squares = 0;
  for (size_t i = 1; i < times.size(); ++i) {
    const Nanos gap = gap_before(i);
    const auto nanoseconds = static_cast<double>(gap.count());
    ++buckets_[bucket_of(nanoseconds)];
    min = std::min(min, gap);
    max = std::max(max, gap);
    sum += gap;
    squares += nanoseconds * nanoseconds;
  }
  min_ = min;
  max_ = max;
  sum_ += static_cast<long double>(sum.count());
  sum_of_squares_ += squares;
}

double DurationPool::value_at(uint64_t place) const {
  size_t bucket = 0;
  for (; place >= buckets_[bucket]; ++bucket) place -= buckets_[bucket];
  return std::clamp(middle_ms(bucket), to_ms(min_), to_ms(max_));
}

std::optional<Distribution> DurationPool::distribution() const {
  if (count_ <= most_exact_values) return distribution_of(first_values_);
  const long double mean = sum_ / 1e6 / count_;
  Distribution result{.count = count_,
                      .sum = static_cast<double>(sum_ / 1e6),
                      .mean = static_cast<double>(mean),
                      .deviation = static_cast<double>(std::sqrt(
                          std::max((sum_of_squares_ / 1e12 / count_) - (mean * mean), 0.0L))),
                      .min = to_ms(min_),
                      .max = to_ms(max_)};
  std::ranges::transform(percentile_ranks, result.percentiles.begin(), [&](int rank) {
    return interpolate(count_, rank, [&](uint64_t place) { return value_at(place); });
  });
  return result;
}

}  // namespace replay
