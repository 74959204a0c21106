#include "report/server_export.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/csv_export.hpp"
#include "report/exports.hpp"
#include "results/server/series.hpp"
#include "spec/run_json.hpp"

namespace replay {
namespace {

/// A series' statistics, under AIPerf's names. Every series of a type has the same list.
using Statistics = std::vector<std::pair<std::string, std::optional<double>>>;

std::optional<double> if_finite(std::optional<double> value) {
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<double> part_of(const std::optional<Distribution>& values,
                              double Distribution::* part) {
  return values ? std::optional(*values.*part) : std::nullopt;
}

Statistics statistics_of(const CounterFigures& counter) {
  if (!counter.total && (counter.rate || counter.rates)) return statistics_of(CounterFigures());
  return {{"total", counter.total},
          {"rate", counter.rate},
          {"rate_avg", part_of(counter.rates, &Distribution::mean)},
          {"rate_min", part_of(counter.rates, &Distribution::min)},
          {"rate_max", part_of(counter.rates, &Distribution::max)},
          {"rate_std", part_of(counter.rates, &Distribution::deviation)}};
}

Statistics statistics_of(const GaugeFigures& gauge) {
  const auto& values = gauge.values;
  Statistics all{{"avg", part_of(values, &Distribution::mean)},
                 {"min", part_of(values, &Distribution::min)},
                 {"max", part_of(values, &Distribution::max)},
                 {"std", part_of(values, &Distribution::deviation)}};
  for (const int rank : percentile_ranks)
    all.emplace_back(fmt::format("p{}", rank),
                     values ? std::optional(values->percentile(rank)) : std::nullopt);
  return all;
}

Statistics statistics_of(const HistogramFigures& histogram) {
  Statistics all{{"count", histogram.count},
                 {"count_rate", histogram.count_rate},
                 {"sum", histogram.sum},
                 {"sum_rate", histogram.sum_rate},
                 {"avg", histogram.mean}};
  std::map<int, std::optional<double>> estimates(histogram.estimates.begin(),
                                                 histogram.estimates.end());
  for (const int rank : percentile_ranks)
    all.emplace_back(fmt::format("p{}_estimate", rank), estimates[rank]);
  return all;
}

Statistics statistics_of(const SeriesFigures& series) {
  return std::visit([](const auto& figures) { return statistics_of(figures); }, series.figures);
}

std::optional<std::string> unit_in_name(std::string_view name) {
  for (const char* unit : {"tokens", "seconds", "bytes", "requests"}) {
    if (name.ends_with(unit)) return unit;
  }
  return std::nullopt;
}

void write_exported(JsonWriter& json, const ScrapedMetric& metric) {
  json.field("type", metric.family.type);
  json.field("description", metric.family.help);
  json.field_if("unit", unit_in_name(metric.name));
  json.key("series").objects(metric.series, [&](const SeriesFigures& series) {
    json.field("endpoint_url", series.url);
    if (!series.labels.empty()) json.field("labels", series.labels);
    json.key("stats").object([&] {
      for (const auto& [name, value] : statistics_of(series)) json.field_if(name, if_finite(value));
    });
    const auto* histogram = std::get_if<HistogramFigures>(&series.figures);
    if (histogram == nullptr) return;
    json.key("buckets").object([&] {
      for (const auto& [bound, count] : histogram->buckets) json.field_if(bound, if_finite(count));
    });
  });
}

/// A server's text, which a spreadsheet must not take for a formula.
std::string csv_text(std::string_view text) {
  std::string cell = printable(text);
  if (cell.find_first_of("=+-@") == 0) cell.insert(0, "'");
  return cell.find_first_of(",\"") == std::string::npos ? cell : csv_quoted(cell);
}

using CsvRows = std::vector<std::pair<const ScrapedMetric*, const SeriesFigures*>>;

std::string csv_table(const CsvRows& rows) {
  std::set<std::string> labels;
  for (const auto& [metric, series] : rows) {
    for (const auto& [name, value] : series->labels) labels.insert(name);
  }
  std::string text = "Endpoint,Type,Metric,Unit";
  for (const auto& [name, value] : statistics_of(*rows.front().second)) text += ',' + name;
  for (const std::string& name : labels) text += ',' + csv_text(name);
  text += ",Description\n";
  for (const auto& [metric, series] : rows) {
    text += fmt::format("{},{},{},{}", csv_text(series->url), csv_text(metric->family.type),
                        csv_text(metric->name), unit_in_name(metric->name).value_or(""));
    for (const auto& [name, value] : statistics_of(*series))
      text += if_finite(value) ? fmt::format(",{}", value.value_or(0)) : ",";
    for (const std::string& name : labels) {
      const auto label = series->labels.find(name);
      text += ',' + (label != series->labels.end() ? csv_text(label->second) : "");
    }
    text += ',' + csv_text(metric->family.help) + '\n';
  }
  return text;
}

void write_updates(JsonWriter& json, const std::vector<Nanos>& updates) {
  json.field("unique_updates", updates.size());
  if (updates.empty()) return;
  std::vector<double> gaps;
  for (size_t i = 1; i < updates.size(); ++i) gaps.push_back(to_ms(updates[i] - updates[i - 1]));
  const auto intervals = distribution_of(gaps);
  json.field("first_update_ns", updates.front());
  json.field("last_update_ns", updates.back());
  json.field("duration_seconds", to_seconds(updates.back() - updates.front()));
  json.field("avg_update_interval_ms", intervals ? intervals->mean : 0);
  if (intervals && gaps.size() > 1)
    json.field("median_update_interval_ms", intervals->percentile(50));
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
        write_updates(json, history.updates);
      });
    }
  });
  json.field("endpoints_configured", configured);
  json.field("endpoints_successful", successful);
}

void write_sample(JsonWriter& json, const SeriesGroup& group, size_t scrape) {
  const auto value_of = [&](const Series* series) {
    return series != nullptr ? series->value_at(scrape) : std::nullopt;
  };
  if (!group.labels.empty()) json.field("labels", group.labels);
  if (group.count == nullptr && group.buckets.empty()) {
    json.field("value", value_of(group.value));
    return;
  }
  json.key("buckets").object([&] {
    for (const Series* bucket : group.buckets) json.field(bucket->label("le"), value_of(bucket));
  });
  json.field("sum", value_of(group.value));
  json.field("count", value_of(group.count));
}

std::string scrape_line(const std::map<std::string, ExportedMetric>& metrics,
                        const History& history, size_t scrape) {
  std::string line;
  JsonWriter json(line);
  const auto write_metric = [&](const std::string& name, const ExportedMetric& metric) {
    std::vector<const SeriesGroup*> present;
    for (const auto& [key, group] : metric.entries) {
      const Series* main = group.value != nullptr ? group.value : group.count;
      if (group.history == &history && main != nullptr && main->value_at(scrape))
        present.push_back(&group);
    }
    if (!present.empty())
      json.key(name).objects(present,
                             [&](const SeriesGroup* group) { write_sample(json, *group, scrape); });
  };
  json.object([&] {
    json.field("endpoint_url", history.source.url);
    json.field("timestamp_ns", history.times[scrape]);
    json.key("metrics").object([&] {
      for (const auto& entry : metrics) write_metric(entry.first, entry.second);
    });
    json.field("benchmark_phase", "profiling");
  });
  return line + '\n';
}

void write_level(JsonWriter& json, std::string_view name, const std::optional<Level>& level) {
  json.key(name).object_or_null(level, [&](const Level& known) {
    json.field("avg", known.mean);
    json.field("max", known.max);
  });
}

void write_activity(JsonWriter& json, const ServerActivity& activity) {
  json.field("prompt_tokens", activity.prompt_tokens);
  json.field("output_tokens", activity.output_tokens);
  json.field("preemptions", activity.preemptions);
  json.field("evicted_tokens", activity.evicted_tokens);
  json.field("loaded_back_tokens", activity.loaded_back_tokens);
  json.field("eviction_us_per_token", activity.eviction_us_per_token);
  json.field("load_back_us_per_token", activity.load_back_us_per_token);
  json.field("acceptance_length", activity.acceptance_length);
  write_level(json, "kv_usage", activity.kv_usage);
  write_level(json, "host_cache_usage", activity.host_cache_usage);
  write_level(json, "running", activity.running);
  write_level(json, "waiting", activity.waiting);
  write_level(json, "power_w", activity.power_w);
  if (const auto& stages = activity.stages) {
    json.key("stages").object([&] {
      for (size_t i = 0; i < stages->requests.size(); ++i)
        write_level(json, enum_names<Stage>.at(i), stages->requests.at(i));
      write_level(json, "prefill_kv_usage", stages->prefill_kv_usage);
      write_level(json, "decode_kv_usage", stages->decode_kv_usage);
    });
  }
  json.key("queue_time_ms").object_or_null(activity.queue_time, [&](const QueueTime& time) {
    json.field("avg", time.mean);
    for (const auto& [rank, percentile] :
         {std::pair(50, time.p50), {90, time.p90}, {99, time.p99}}) {
      json.field(fmt::format("p{}", rank), percentile.estimate);
      json.field(fmt::format("p{}_at_most", rank), percentile.at_most);
    }
  });
}

}  // namespace

void write_server_hits(JsonWriter& json, const ServerHits& hits) {
  json.object([&] {
    json.field("gpu", hits.gpu);
    json.field("cpu", hits.cpu);
    json.field("disk", hits.disk);
    json.field("external", hits.external);
    json.field("overall", hits.overall);
  });
}

void write_server_figures(JsonWriter& json, const RunData& run, const ServerFigures& figures) {
  json.object([&] {
    json.field("engine", unless_empty(figures.engine));
    write_activity(json, figures.whole);
    json.field("output_tokens_per_joule", figures.output_tokens_per_joule);
    json.key("gpus").objects(figures.gpus, [&](const Gpu& gpu) {
      json.field("name", gpu.name);
      json.field("model", unless_empty(gpu.model));
      write_level(json, "power_w", gpu.power_w);
      write_level(json, "utilization", gpu.utilization);
      write_level(json, "memory_mib", gpu.memory_mib);
    });
    json.key("windows").objects(figures.windows, [&](const ServerActivity& window) {
      json.field("start_s", to_seconds(window.time.from - run.info.start));
      json.field("duration_s", to_seconds(window.time.length()));
      write_server_hits(json.key("hits"), window.hits);
      write_activity(json, window);
    });
  });
}

std::string server_metrics_json(const RunData& run, const std::vector<ScrapedMetric>& metrics) {
  const Span window = run.measured_window();
  return json_document([&](JsonWriter& json) {
    json.field("schema_version", "1.1");
    json.field("replay_version", run.info.replay_version);
    json.field("benchmark_id", run.info.id);
    json.key("summary").object([&] {
      write_endpoints(json, run);
      write_start_and_end(json, window);
      json.key("phase_time_ranges").object([&] {
        for (const auto& [phase, time] : {std::pair("profiling", window), {"warmup", run.warmup}}) {
          if (time.length() <= 0ns) continue;
          json.key(phase).object([&, span = time] {
            json.field("start_ns", span.from);
            json.field("end_ns", span.to);
          });
        }
      });
    });
    json.field("metrics_phase", "profiling");
    json.key("metrics").object([&] {
      for (const ScrapedMetric& metric : metrics)
        json.key(metric.name).object([&] { write_exported(json, metric); });
    });
    write_options(json.key("input_config"), run.info);
  });
}

std::string server_metrics_csv(const std::vector<ScrapedMetric>& metrics) {
  std::map<size_t, CsvRows> by_type;
  for (const ScrapedMetric& metric : metrics) {
    for (const SeriesFigures& series : metric.series)
      by_type[series.figures.index()].emplace_back(&metric, &series);
  }
  std::vector<std::string> tables;
  tables.reserve(by_type.size());
  for (const auto& [type, rows] : by_type) tables.push_back(csv_table(rows));
  return tables.empty() ? "Endpoint,Type,Metric,Unit,Description\n" : join(tables, "\n");
}

void write_scrape_lines(const RunData& run, const std::function<void(std::string_view)>& write) {
  const std::map<std::string, ExportedMetric> metrics = gather_series(run.scrapes);
  std::vector<std::tuple<Nanos, const History*, size_t>> scrapes;
  for (const History& history : run.scrapes) {
    for (size_t scrape = 0; scrape < history.times.size() && history.source.role != Role::gpu;
         ++scrape)
      scrapes.emplace_back(history.times[scrape], &history, scrape);
  }
  std::ranges::sort(scrapes);
  for (const auto& [time, history, scrape] : scrapes) write(scrape_line(metrics, *history, scrape));
}

}  // namespace replay
