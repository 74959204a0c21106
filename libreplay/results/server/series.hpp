#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "results/run_data.hpp"

// Statistics for every scraped series, whatever it means. A value that is not finite is unknown.

namespace replay {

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

  [[nodiscard]] double increase(const Series* series) const {
    return series != nullptr ? series->increase(0, history->times.size()) : std::nan("");
  }
};

struct ExportedMetric {
  Family family;
  std::map<std::pair<const History*, Labels>, SeriesGroup> entries;
};

/// The series of all endpoints, under the names that they are exported by.
std::map<std::string, ExportedMetric> gather_series(const RunData& run);

/// By name. Summaries and the GPU exporters' series are left out.
std::vector<ScrapedMetric> scraped_metrics(const RunData& run);

}  // namespace replay
