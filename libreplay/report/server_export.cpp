#include "report/server_export.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "report/exports.hpp"
#include "results/server/gauges.hpp"

namespace replay {
namespace {

/// One endpoint's series for a name and label set: one, or the parts of a histogram.
struct Entry {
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
  std::map<std::pair<const History*, Labels>, Entry> entries;
};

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

std::map<std::string, ExportedMetric> gather(const RunData& run) {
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
      Entry& entry =
          metric.entries.try_emplace({&history, labels}, Entry{&history, labels}).first->second;
      if (is_histogram && series.name.ends_with("_bucket")) {
        entry.buckets.push_back(&series);
      } else {
        (is_histogram && series.name.ends_with("_count") ? entry.count : entry.value) = &series;
      }
    }
  }
  return metrics;
}

void write_finite(JsonWriter& json, std::string_view name, std::optional<double> value) {
  if (value && std::isfinite(*value)) json.field(name, *value);
}

void write_counter(JsonWriter& json, const Entry& entry, double seconds) {
  const double total = entry.increase(entry.value);
  if (std::isnan(total)) return;
  json.field("total", total);
  write_finite(json, "rate", ratio(total, seconds));
  const std::vector<Nanos>& times = entry.history->times;
  std::vector<Repeated> rates;
  entry.value->for_each_step([&](size_t scrape, double step) {
    rates.push_back({ratio(step, to_seconds(times[scrape] - times[scrape - 1])).value_or(0), 1});
  });
  rates.push_back({0, times.size() - 1 - std::min(rates.size(), times.size() - 1)});
  if (const auto spread = distribution_of_repeated(std::move(rates))) {
    json.field("rate_avg", spread->mean);
    json.field("rate_min", spread->min);
    json.field("rate_max", spread->max);
    json.field("rate_std", spread->deviation);
  }
}

void write_gauge(JsonWriter& json, const Entry& entry) {
  const auto& points = entry.value->points;
  std::vector<Repeated> values;
  for (size_t i = 0; i < points.size(); ++i) {
    const size_t until = i + 1 < points.size() ? points[i + 1].scrape : entry.history->times.size();
    if (points[i].present && !std::isnan(points[i].value))
      values.push_back({points[i].value, until - points[i].scrape});
  }
  if (const auto spread = distribution_of_repeated(std::move(values)))
    write_statistics(json, *spread, 1);
}

void write_histogram(JsonWriter& json, const Entry& entry, double seconds) {
  Buckets buckets;
  for (const Series* bucket : entry.buckets) {
    if (const auto bound = bucket_bound(bucket->label("le")))
      buckets[*bound] = entry.increase(bucket);
  }
  const double count = entry.increase(entry.count);
  const double sum = entry.increase(entry.value);
  json.key("stats").object([&] {
    write_finite(json, "count", count);
    write_finite(json, "sum", sum);
    write_finite(json, "avg", ratio(sum, count));
    write_finite(json, "count_rate", ratio(count, seconds));
    write_finite(json, "sum_rate", ratio(sum, seconds));
    for (const int rank : percentile_ranks) {
      write_finite(json, fmt::format("p{}_estimate", rank), estimate_percentile(buckets, rank));
    }
  });
  json.key("buckets").object([&] {
    for (const Series* bucket : entry.buckets)
      write_finite(json, bucket->label("le"), entry.increase(bucket));
  });
}

void write_exported(JsonWriter& json, std::string_view name, const ExportedMetric& metric,
                    double seconds) {
  const std::string& type = metric.family.type;
  json.field("type", type);
  json.field("description", metric.family.help);
  for (const char* unit : {"tokens", "seconds", "bytes", "requests"}) {
    if (name.ends_with(unit)) json.field("unit", unit);
  }
  json.key("series").objects(metric.entries, [&](const auto& item) {
    const Entry& entry = item.second;
    json.field("endpoint_url", entry.history->source.url);
    if (!entry.labels.empty()) json.field("labels", entry.labels);
    if (type == "histogram") {
      write_histogram(json, entry, seconds);
    } else {
      json.key("stats").object([&] {
        type == "counter" ? write_counter(json, entry, seconds) : write_gauge(json, entry);
      });
    }
  });
}

void write_endpoints(JsonWriter& json, const RunData& run) {
  std::vector<std::string> configured;
  std::vector<std::string> successful;
  json.key("endpoint_info").object([&] {
    for (const History& history : run.scrapes) {
      if (history.source.role == Role::gpu) continue;
      configured.push_back(history.source.url);
      if (history.times.empty()) continue;
      successful.push_back(history.source.url);
      json.key(history.source.url).object([&] {
        json.field("total_fetches", history.times.size());
        json.field("failed_fetches", history.failures);
        json.field("first_fetch_ns", history.times.front());
        json.field("last_fetch_ns", history.times.back());
        json.field("avg_fetch_latency_ms",
                   to_ms(history.time_fetching / std::ssize(history.times)));
        json.field("unique_updates", history.updates);
        json.field("duration_seconds", to_seconds(history.times.back() - history.times.front()));
      });
    }
  });
  json.field("endpoints_configured", configured);
  json.field("endpoints_successful", successful);
}

}  // namespace

std::string server_metrics_json(const RunData& run) {
  const Span window = run.window();
  return json_document([&](JsonWriter& json) {
    json.field("schema_version", "1.0");
    json.field("replay_version", run.info.replay_version);
    json.field("benchmark_id", run.info.id);
    json.key("summary").object([&] {
      write_endpoints(json, run);
      write_start_and_end(json, window);
    });
    json.key("metrics").object([&] {
      for (const auto& metric : gather(run)) {
        json.key(metric.first).object([&] {
          write_exported(json, metric.first, metric.second, to_seconds(window.length()));
        });
      }
    });
    write_options(json.key("input_config"), run.info);
  });
}

}  // namespace replay
