#include "report/server_export.hpp"

#include <cmath>

#include <fmt/format.h>

#include "report/exports.hpp"
#include "results/server/series.hpp"

namespace replay {
namespace {

void write_finite(JsonWriter& json, std::string_view name, std::optional<double> value) {
  if (value && std::isfinite(*value)) json.field(name, *value);
}

void write_figures_of(JsonWriter& json, const CounterFigures& counter) {
  json.key("stats").object([&] {
    if (!counter.total) return;
    json.field("total", counter.total);
    write_finite(json, "rate", counter.rate);
    if (!counter.rates) return;
    json.field("rate_avg", counter.rates->mean);
    json.field("rate_min", counter.rates->min);
    json.field("rate_max", counter.rates->max);
    json.field("rate_std", counter.rates->deviation);
  });
}

void write_figures_of(JsonWriter& json, const GaugeFigures& gauge) {
  json.key("stats").object([&] {
    if (gauge.values) write_statistics(json, *gauge.values, 1);
  });
}

void write_figures_of(JsonWriter& json, const HistogramFigures& histogram) {
  json.key("stats").object([&] {
    write_finite(json, "count", histogram.count);
    write_finite(json, "sum", histogram.sum);
    write_finite(json, "avg", histogram.mean);
    write_finite(json, "count_rate", histogram.count_rate);
    write_finite(json, "sum_rate", histogram.sum_rate);
    for (const auto& [rank, value] : histogram.estimates)
      write_finite(json, fmt::format("p{}_estimate", rank), value);
  });
  json.key("buckets").object([&] {
    for (const auto& [bound, count] : histogram.buckets) write_finite(json, bound, count);
  });
}

void write_exported(JsonWriter& json, const ScrapedMetric& metric) {
  json.field("type", metric.family.type);
  json.field("description", metric.family.help);
  for (const char* unit : {"tokens", "seconds", "bytes", "requests"}) {
    if (metric.name.ends_with(unit)) json.field("unit", unit);
  }
  json.key("series").objects(metric.series, [&](const SeriesFigures& series) {
    json.field("endpoint_url", series.url);
    if (!series.labels.empty()) json.field("labels", series.labels);
    std::visit([&](const auto& figures) { write_figures_of(json, figures); }, series.figures);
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
      for (const ScrapedMetric& metric : scraped_metrics(run))
        json.key(metric.name).object([&] { write_exported(json, metric); });
    });
    write_options(json.key("input_config"), run.info);
  });
}

}  // namespace replay
