#include "results/server/series.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "scrape/scraped_servers.hpp"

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

std::map<std::string, ExportedMetric> gather_series(std::span<const History> histories) {
  std::map<std::string, ExportedMetric> metrics;
  for (const History& history : histories) {
    const bool mixes_servers = shows_several_servers(history);
    for (const Series& series : history.series) {
      const auto [name, family] = classify(history, series);
      if (family.type == "summary" || history.source.role == Role::gpu) continue;
      ExportedMetric& metric = metrics.try_emplace(name, ExportedMetric{family}).first->second;
      if (metric.family.type != family.type) continue;
      Labels labels = series.labels;
      const bool is_histogram = family.type == "histogram";
      if (is_histogram) labels.erase("le");
      SeriesGroup& entry =
          metric.entries
              .try_emplace({&history, labels}, SeriesGroup{.history = &history,
                                                           .labels = labels,
                                                           .mixes_servers = mixes_servers})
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
  const double seconds = to_seconds(run.measured_window().length());
  std::vector<History> later;
  if (run.info.aiperf.measurement_start) later = run.scrapes;
  for (History& history : later) history.begin_at(run.measured_window().from);
  std::vector<ScrapedMetric> metrics;
  for (const auto& [name, gathered] : gather_series(later.empty() ? run.scrapes : later)) {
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
