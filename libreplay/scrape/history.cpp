#include "scrape/history.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace replay {

std::string_view Series::label(std::string_view key) const {
  const auto found = labels.find(key);
  return found == labels.end() ? std::string_view() : found->second;
}

std::optional<double> Series::value_at(size_t scrape) const {
  const auto later = std::ranges::upper_bound(points, scrape, {}, &Point::scrape);
  if (later == points.begin() || !std::prev(later)->present) return std::nullopt;
  return std::prev(later)->value;
}

double Series::increase(size_t from, size_t to) const {
  const auto is_no_count = [](const Point& point) {
    return point.present && (std::isnan(point.value) || point.value < 0);
  };
  if (std::ranges::any_of(points, is_no_count)) return std::numeric_limits<double>::quiet_NaN();
  double sum = 0;
  for_each_step([&](size_t scrape, double step) {
    if (scrape > from && scrape <= to) sum += step;
  });
  return sum;
}

bool Series::has_fallen() const {
  double before = 0;
  for (const Point& point : points) {
    if (!point.present) continue;
    if (point.value >= 0 && point.value < before) return true;
    before = point.value;
  }
  return false;
}

bool Series::goes_back_and_forth() const {
  constexpr double leap = 10;  // Such a factor in one step is another server's count.
  double before = 0;
  double before_leap = 0;
  std::optional<Point> fall;  // Its scrape, and the value before it.
  for (const Point& point : points) {
    if (!point.present || std::isnan(point.value) || point.value < 0) continue;
    const bool leaps = before > 0 && point.value >= leap * before;
    if (point.value < before) {
      const bool is_back =
          before_leap > 0 && point.value >= before_leap && leap * point.value <= before;
      if (fall || is_back) return true;
      fall = {point.scrape, true, before};
    } else if (fall && point.value >= fall->value && before > 0 &&
               (leaps || point.scrape == fall->scrape + 1)) {
      return true;
    }
    if (leaps) before_leap = before;
    if (point.value > 1.5 * before && !leaps) before_leap = 0;  // It is simply growing fast.
    before = point.value;
  }
  return false;
}

bool History::is_counter(const Series& one) const {
  const auto family = families.find(one.name);
  return family != families.end() && !family->second.type.empty() ? family->second.type == "counter"
                                                                  : one.name.ends_with("_total");
}

void History::begin_at(Nanos time) {
  const auto first = static_cast<uint32_t>(scrape_at(time));
  if (first == 0) return;
  times.erase(times.begin(), times.begin() + first);

  for (Series& one : series) {
    const auto later = std::ranges::upper_bound(one.points, first, {}, &Series::Point::scrape);
    if (later != one.points.begin()) one.points.erase(one.points.begin(), std::prev(later));
    for (Series::Point& point : one.points) point.scrape -= std::min(point.scrape, first);
  }
}

size_t History::scrape_at(Nanos time) const {
  const auto later = std::ranges::upper_bound(times, time);
  return later == times.begin() ? 0 : static_cast<size_t>(later - times.begin()) - 1;
}

void History::add(Series fresh) {
  by_name[canonical_metric_name(fresh.name)].push_back(series.size());
  series.push_back(std::move(fresh));
}

}  // namespace replay
