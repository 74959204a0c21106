#include "results/server/series.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "results/server/gauges.hpp"

namespace replay {
namespace {

std::string_view without_suffix(std::string_view name, std::string_view suffix) {
  return name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : name;
}

/// The name and family that a series is exported under.
std::pair<std::string, Family> classify(const History& history, const Series& series) {
  const auto family_of = [&](std::string_view name) {
    const auto found = history.families.find(name);
    return found == history.families.end() ? Family() : found->second;
  };
  Family family = family_of(series.name);
  const std::string_view counter = without_suffix(series.name, "_total");
  if (family.type.empty()) {
    for (const char* suffix : {"_bucket", "_sum", "_count"}) {
      const std::string_view stem = without_suffix(series.name, suffix);
      const Family whole = family_of(stem);
      if (whole.type == "histogram" || whole.type == "summary") return {std::string(stem), whole};
    }
    if (counter != series.name) family = {"counter", family_of(counter).help};
  }
  if (family.type == "counter") return {std::string(counter), family};
  if (family.type != "summary") family.type = "gauge";
  return {series.name, family};
}

CounterFigures counter_figures(const SeriesGroup& entry, double seconds) {
  const double total = entry.increase(entry.value);
  if (std::isnan(total)) return {};
  const std::vector<Nanos>& times = entry.history->times;
  std::vector<Repeated> rates;
  entry.value->for_each_step([&](size_t scrape, double step) {
    rates.push_back({ratio(step, to_seconds(times[scrape] - times[scrape - 1])).value_or(0), 1});
  });
  rates.push_back({0, times.size() - 1 - std::min(rates.size(), times.size() - 1)});
  return {total, ratio(total, seconds), distribution_of_repeated(std::move(rates))};
}

GaugeFigures gauge_figures(const SeriesGroup& entry) {
  const auto& points = entry.value->points;
  std::vector<Repeated> values;
  for (size_t i = 0; i < points.size(); ++i) {
    const size_t until = i + 1 < points.size() ? points[i + 1].scrape : entry.history->times.size();
    if (points[i].present && !std::isnan(points[i].value))
      values.push_back({points[i].value, until - points[i].scrape});
  }
  return {distribution_of_repeated(std::move(values))};
}

HistogramFigures histogram_figures(const SeriesGroup& entry, double seconds) {
  const double count = entry.increase(entry.count);
  const double sum = entry.increase(entry.value);
  HistogramFigures figures{count, sum, ratio(sum, count), ratio(count, seconds),
                           ratio(sum, seconds)};
  Buckets buckets;
  for (const Series* bucket : entry.buckets) {
    const double increase = entry.increase(bucket);
    figures.buckets.emplace_back(bucket->label("le"), increase);
    if (const auto bound = bucket_bound(bucket->label("le"))) buckets[*bound] = increase;
  }
  for (const int rank : percentile_ranks)
    figures.estimates.emplace_back(rank, estimate_percentile(buckets, sum, rank));
  return figures;
}

}  // namespace

std::map<std::string, ExportedMetric> gather_series(const RunData& run) {
  std::map<std::string, ExportedMetric> metrics;
  for (const History& history : run.scrapes) {
    for (const Series& series : history.series) {
      const auto [name, family] = classify(history, series);
      if (family.type == "summary" || history.source.role == Role::gpu) continue;
      ExportedMetric& metric = metrics.try_emplace(name, ExportedMetric{family}).first->second;
      if (metric.family.type != family.type) continue;
      Labels labels = series.labels;
      const bool is_histogram = family.type == "histogram";
      if (is_histogram) labels.erase("le");
      SeriesGroup& entry =
          metric.entries.try_emplace({&history, labels}, SeriesGroup{&history, labels})
              .first->second;
      if (is_histogram && series.name.ends_with("_bucket")) {
        entry.buckets.push_back(&series);
      } else {
        (is_histogram && series.name.ends_with("_count") ? entry.count : entry.value) = &series;
      }
    }
  }
  return metrics;
}

std::vector<ScrapedMetric> scraped_metrics(const RunData& run) {
  const double seconds = to_seconds(run.window().length());
  std::vector<ScrapedMetric> metrics;
  for (const auto& [name, gathered] : gather_series(run)) {
    ScrapedMetric& metric = metrics.emplace_back(ScrapedMetric{name, gathered.family});
    for (const auto& [key, entry] : gathered.entries) {
      SeriesFigures& series =
          metric.series.emplace_back(SeriesFigures{entry.history->source.url, entry.labels});
      if (metric.family.type == "histogram") {
        series.figures = histogram_figures(entry, seconds);
      } else if (metric.family.type == "counter") {
        series.figures = counter_figures(entry, seconds);
      } else {
        series.figures = gauge_figures(entry);
      }
    }
  }
  return metrics;
}

}  // namespace replay
