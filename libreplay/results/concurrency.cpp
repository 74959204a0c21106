#include "results/concurrency.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace replay {

Concurrency::Concurrency(Records records) {
  steps_.reserve(2 * records.size());
  for (const Record* record : records) {
    steps_.push_back({record->start, 1});
    steps_.push_back({record->end, -1});
  }
  std::ranges::sort(steps_, {}, &Step::time);
  int64_t level = 0;
  for (Step& step : steps_) step.level = level += step.level;
}

std::optional<Distribution> Concurrency::over(Span window) const {
  if (window.length() <= 0ns) return std::nullopt;
  std::map<int64_t, Nanos> time_at;
  auto step = std::ranges::upper_bound(steps_, window.from, {}, &Step::time);
  Step current{window.from, step == steps_.begin() ? 0 : std::prev(step)->level};
  for (; step != steps_.end() && step->time < window.to; current = *step++) {
    if (step->time > current.time) time_at[current.level] += step->time - current.time;
  }
  time_at[current.level] += window.to - current.time;

  const auto whole = static_cast<double>(window.length().count());
  Distribution result{.min = static_cast<double>(time_at.begin()->first),
                      .max = static_cast<double>(time_at.rbegin()->first)};
  double mean_square = 0;
  double passed = 0;
  size_t next_rank = 0;
  for (const auto& [count, time] : time_at) {
    const auto level = static_cast<double>(count);
    const double share = static_cast<double>(time.count()) / whole;
    result.mean += level * share;
    mean_square += level * level * share;
    passed += static_cast<double>(time.count());
    while (next_rank < percentile_ranks.size() &&
           passed * 100 >= percentile_ranks.at(next_rank) * whole) {
      result.percentiles.at(next_rank++) = level;
    }
  }
  result.deviation = std::sqrt(std::max(mean_square - (result.mean * result.mean), 0.0));
  return result;
}

}  // namespace replay
