#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "record/server_info.hpp"
#include "scrape/prometheus.hpp"

namespace replay {

/// One name and label set over a run. Only its changes are kept.
struct Series {
  struct Point {
    uint32_t scrape = 0;  // Into History::times. The value holds from this scrape on.
    bool present = true;
    double value = 0;  // NaN if it was not finite, or stood twice in the scrape.
  };

  std::string name;
  Labels labels;
  std::vector<Point> points;

  [[nodiscard]] std::string_view label(std::string_view key) const;
  [[nodiscard]] std::optional<double> value_at(size_t scrape) const;

  /// As a counter, from one scrape to a later one; NaN if a value was not a count. After a fall
  /// the new value is the increase, and a series that the first scrapes lack starts from 0.
  [[nodiscard]] double increase(size_t from, size_t to) const;
  /// Calls `visit(scrape, increase)` for each scrape after the first at which it changed.
  void for_each_step(const auto& visit) const {
    double before = 0;
    for (const Point& point : points) {
      if (!point.present) continue;
      if (point.scrape > 0)
        visit(point.scrape, point.value < before ? point.value : point.value - before);
      before = point.value;
    }
  }
  [[nodiscard]] bool has_fallen() const;
  /// As a counter, whether it falls twice, or leaps to another level and back. A restart does not.
  [[nodiscard]] bool goes_back_and_forth() const;
};

/// All the scrapes of one endpoint. A failed one is a gap, and is only counted.
struct History {
  MetricsSource source;
  std::vector<Nanos> times;
  Nanos time_fetching{};
  std::vector<Nanos> updates;  // The times of the scrapes in which something had changed.
  uint64_t failures = 0;
  std::string first_failure;
  bool has_baseline = false;
  bool has_last = false;
  std::vector<Series> series;
  Families families;
  std::map<std::string, std::vector<size_t>, std::less<>> by_name;  // By canonical name.

  /// Adds a series that it does not have yet.
  void add(Series fresh);
  /// Forgets the values from before the last scrape at or before `time`.
  void begin_at(Nanos time);
  [[nodiscard]] bool is_counter(const Series& one) const;
  /// The last scrape at or before `time`, or else the first. There is at least one.
  [[nodiscard]] size_t scrape_at(Nanos time) const;
};

}  // namespace replay
