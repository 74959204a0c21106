#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/units.hpp"

namespace replay {

inline constexpr std::array percentile_ranks{1, 5, 10, 25, 50, 75, 90, 95, 99};

struct Distribution {
  uint64_t count = 0;  // 0 for a distribution over time, which has no sum either.
  double sum = 0;
  double mean = 0;
  double deviation = 0;  // Of the population.
  double min = 0;
  double max = 0;
  std::array<double, percentile_ranks.size()> percentiles{};

  /// `rank` is one of `percentile_ranks`.
  [[nodiscard]] double percentile(int rank) const;
};

/// Interpolates between neighbours, as NumPy does. `sorted` is not empty.
double percentile_of(std::span<const double> sorted, double rank);

/// The same of values in any order, or 0 if there are none.
double percentile_or_zero(std::vector<double> values, double rank);

/// Nothing if there are no values.
std::optional<Distribution> distribution_of(std::vector<double> values);

/// A value that occurs `count` times.
struct Repeated {
  double value = 0;
  uint64_t count = 0;
};

std::optional<Distribution> distribution_of_repeated(std::vector<Repeated> values);

/// The distribution of any number of durations, in ms, in bounded memory. Percentiles are exact up
/// to a million values and within 0.1% beyond; the other statistics are always exact.
class DurationPool {
 public:
  void add(Nanos duration) { add_gaps(std::array{0ns, duration}); }
  /// Adds the time from each of these to the next, or 0 if that is earlier.
  void add_gaps(std::span<const Nanos> times);
  [[nodiscard]] uint64_t count() const { return count_; }
  [[nodiscard]] std::optional<Distribution> distribution() const;

 private:
  [[nodiscard]] double value_at(uint64_t place) const;

  std::vector<double> first_values_;
  std::vector<uint64_t> buckets_;
  uint64_t count_ = 0;
  long double sum_ = 0;  // In ns, and the next in their squares.
  long double sum_of_squares_ = 0;
  Nanos min_ = Nanos::max();
  Nanos max_{};
};

}  // namespace replay
