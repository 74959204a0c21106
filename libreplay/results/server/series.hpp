#pragma once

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

/// By name. Summaries and the GPU exporters' series are left out.
std::vector<ScrapedMetric> scraped_metrics(const RunData& run);

}  // namespace replay
