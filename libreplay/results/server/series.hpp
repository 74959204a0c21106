// Readings and statistics of scraped series, whatever they mean.

#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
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

struct CounterFigures {
  std::optional<double> total;  // The increase over the run.
  std::optional<double> rate;
  std::optional<Distribution> rates;  // From each scrape to the next.
};

struct GaugeFigures {
  std::optional<Distribution> values;
};

struct HistogramFigures {
  std::optional<double> count, sum, mean, count_rate, sum_rate;
  std::vector<std::pair<int, std::optional<double>>> estimates;  // By percentile.
  std::vector<std::pair<std::string, double>> buckets;           // Increases, by the `le` label.
};

/// For one endpoint and set of labels.
struct SeriesFigures {
  std::string url;
  Labels labels;
  std::variant<CounterFigures, GaugeFigures, HistogramFigures> figures;
};

struct ScrapedMetric {
  std::string name;  // A counter's is without "_total".
  Family family;
  std::vector<SeriesFigures> series;
};

/// One endpoint's series for a name and label set: one, or the parts of a histogram.
struct SeriesGroup {
  const History* history = nullptr;
  Labels labels;
  const Series* value = nullptr;  // A histogram's sum.
  const Series* count = nullptr;
  std::vector<const Series*> buckets;
  bool mixes_servers = false;

  [[nodiscard]] double increase(const Series* series) const {
    return series != nullptr && !mixes_servers ? series->increase(0, history->times.size())
                                               : std::nan("");
  }
};

struct ExportedMetric {
  Family family;
  std::map<std::pair<const History*, Labels>, SeriesGroup> entries;
};

/// The series of all endpoints, under the names that they are exported by.
std::map<std::string, ExportedMetric> gather_series(std::span<const History> histories);

/// By name. Summaries and the GPU exporters' series are left out.
std::vector<ScrapedMetric> scraped_metrics(const RunData& run);

}  // namespace replay
