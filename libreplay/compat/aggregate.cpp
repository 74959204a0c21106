#include "compat/aggregate.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json_writer.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "results/repeats.hpp"

namespace replay {
namespace {

/// The trials of one concurrency.
struct Trials {
  uint32_t concurrency = 0;
  std::vector<std::string> labels, failed;
  RepeatedFigures figures;

  [[nodiscard]] std::optional<double> mean(std::string_view key) const {
    const auto found = figures.find(key);
    return found != figures.end() ? std::optional(found->second.estimate.mean) : std::nullopt;
  }
};

Trials trials_of(const RunSeries& series, const SeriesOutcomes& outcomes, size_t variation) {
  Trials trials{series.concurrencies.empty() ? 0 : series.concurrencies[variation]};
  std::vector<const Figures*> runs;
  for (size_t place = 0; place < outcomes.size(); ++place) {
    if (series.runs[place].variation != variation) continue;
    std::vector<std::string>& labels = outcomes[place] ? trials.labels : trials.failed;
    labels.push_back(fmt::format("run_{:04}", series.runs[place].trial + 1));
    if (outcomes[place]) runs.push_back(&*outcomes[place]);
  }
  trials.figures = across_runs(runs, series.confidence);
  return trials;
}

constexpr auto statistic_names = std::to_array<std::string_view>(
    {"mean", "std", "min", "max", "cv", "se", "ci_low", "ci_high", "t_critical"});

/// In the order of their names. One run has no spread.
std::array<std::optional<double>, statistic_names.size()> aggregate_statistics(const Estimate& of) {
  const auto margin = of.margin();
  if (!margin) return {of.mean, std::nullopt, of.min, of.max};
  return {of.mean,
          of.deviation,
          of.min,
          of.max,
          ratio(of.deviation, of.mean),
          of.standard_error(),
          of.mean - *margin,
          of.mean + *margin,
          of.critical_t};
}

void write_estimate(JsonWriter& json, const RepeatedFigure& figure) {
  const auto values = aggregate_statistics(figure.estimate);
  for (size_t i = 0; i < values.size(); ++i) json.field(statistic_names.at(i), values.at(i));
  json.field("unit", figure.unit);
}

void write_estimates(JsonWriter& json, const RepeatedFigures& figures) {
  for (const auto& entry : figures)
    json.key(entry.first).object([&] { write_estimate(json, entry.second); });
}

/// With one trial, AIPerf has an entry for each tag, which holds that run's own statistics.
void write_by_tag(JsonWriter& json, const Trials& trials) {
  for (const auto& entry : trials.figures) {
    if (!entry.first.ends_with("_avg")) continue;
    const std::string tag = entry.first.substr(0, entry.first.size() - 4);
    json.key(tag).object([&] {
      write_estimate(json, entry.second);
      json.field("avg", entry.second.estimate.mean);
      for (const int rank : percentile_ranks)
        json.field_if(fmt::format("p{}", rank), trials.mean(fmt::format("{}_p{}", tag, rank)));
    });
  }
}

std::string csv_number(std::optional<double> value) {
  return value ? fmt::format("{:.4f}", *value) : "";
}

void write_trials(const fs::path& folder, const RunSeries& series, const Trials& trials) {
  fs::create_directories(folder);
  replace_file(folder / "profile_export_aiperf_aggregate.json",
               json_document([&](JsonWriter& json) {
                 json.field("schema_version", "1.0");
                 json.field("replay_version", version());
                 json.key("metadata").object([&] {
                   json.field("aggregation_type", "confidence");
                   json.field("num_profile_runs", trials.labels.size() + trials.failed.size());
                   json.field("num_successful_runs", trials.labels.size());
                   json.key("failed_runs").objects(trials.failed, [&](const std::string& label) {
                     json.field("label", label);
                   });
                   json.field("confidence_level", series.confidence);
                   json.field("run_labels", trials.labels);
                   json.field("cooldown_seconds", to_seconds(series.trial_cooldown));
                 });
                 json.key("metrics").object([&] { write_estimates(json, trials.figures); });
               }));
  std::string table = fmt::format("metric,{},unit\n", fmt::join(statistic_names, ","));
  for (const auto& [key, figure] : trials.figures) {
    table += key;
    for (const auto value : aggregate_statistics(figure.estimate)) table += ',' + csv_number(value);
    table += fmt::format(",{}\n", figure.unit);
  }
  replace_file(folder / "profile_export_aiperf_aggregate.csv", table);
}

void write_parameters(JsonWriter& json, const Trials& trials) {
  json.key("parameters").object([&] { json.field("concurrency", trials.concurrency); });
}

/// By the request rate and TTFT p99, as AIPerf ranks them.
void write_ranking(JsonWriter& json, const std::vector<Trials>& all) {
  const std::string rate = key_of(total::request_rate);
  const std::string wait = key_of(Metric::ttft, 99);
  const auto write_best = [&](const char* name, const std::string& key, double sign) {
    const Trials* best = nullptr;
    for (const Trials& trials : all) {
      if (trials.mean(key) &&
          (best == nullptr || sign * *trials.mean(key) > sign * *best->mean(key)))
        best = &trials;
    }
    if (best == nullptr) return;
    json.key(name).object([&] {
      write_parameters(json, *best);
      json.field("metric", best->mean(key));
      json.field("unit", best->figures.at(key).unit);
    });
  };
  json.key("best_configurations").object([&] {
    write_best("best_throughput", rate, 1);
    write_best("best_latency_p99", wait, -1);
  });
  std::vector<uint32_t> optimal;
  for (const Trials& one : all) {
    const auto beats_it = [&](const Trials& other) {
      return other.mean(wait) && other.mean(rate) > one.mean(rate) &&
             other.mean(wait) < one.mean(wait);
    };
    if (one.mean(wait) && std::ranges::none_of(all, beats_it)) optimal.push_back(one.concurrency);
  }
  json.key("pareto_optimal").objects(optimal, [&](uint32_t concurrency) {
    json.field("concurrency", concurrency);
  });
}

std::string sweep_table(const std::vector<Trials>& all) {
  constexpr size_t statistics = 5;  // From the mean to cv.
  std::set<std::string> keys;
  for (const Trials& trials : all) {
    for (const auto& entry : trials.figures) keys.insert(entry.first);
  }
  std::string table = "concurrency";
  for (const std::string& key : keys) {
    for (size_t i = 0; i < statistics; ++i)
      table += fmt::format(",{}_{}", key, statistic_names.at(i));
  }
  for (const Trials& trials : all) {
    table += fmt::format("\n{}", trials.concurrency);
    for (const std::string& key : keys) {
      const auto found = trials.figures.find(key);
      decltype(aggregate_statistics({})) values;
      if (found != trials.figures.end()) values = aggregate_statistics(found->second.estimate);
      for (size_t i = 0; i < statistics; ++i) table += ',' + csv_number(values.at(i));
    }
  }
  return table + '\n';
}

void write_variations(const fs::path& folder, const RunSeries& series,
                      const SeriesOutcomes& outcomes, const std::vector<Trials>& all) {
  fs::create_directories(folder);
  replace_file(folder / "profile_export_aiperf_sweep.json", json_document([&](JsonWriter& json) {
                 json.field("replay_version", version());
                 json.field("aggregation_type", "sweep");
                 json.field("num_profile_runs", outcomes.size());
                 json.field("num_successful_runs",
                            std::ranges::count_if(outcomes, &std::optional<Figures>::has_value));
                 json.key("metadata").object([&] {
                   json.key("sweep_parameters").array([&] {
                     json.object([&] {
                       json.field("name", "concurrency");
                       json.field("values", series.concurrencies);
                     });
                   });
                   json.field("num_combinations", all.size());
                   json.field("sweep_mode", series.is_independent ? "independent" : "repeated");
                   json.field("confidence_level", series.confidence);
                   json.field("num_trials_per_value", series.trials);
                 });
                 json.key("per_combination_metrics").objects(all, [&](const Trials& trials) {
                   write_parameters(json, trials);
                   json.key("metrics").object([&] {
                     if (series.trials == 1) {
                       write_by_tag(json, trials);
                     } else {
                       write_estimates(json, trials.figures);
                     }
                   });
                 });
                 write_ranking(json, all);
               }));
  replace_file(folder / "profile_export_aiperf_sweep.csv", sweep_table(all));
}

}  // namespace

void write_aggregates(const fs::path& folder, const RunSeries& series,
                      const SeriesOutcomes& outcomes) {
  std::vector<Trials> all;
  for (size_t variation = 0; variation < std::max<size_t>(series.concurrencies.size(), 1);
       ++variation) {
    all.push_back(trials_of(series, outcomes, variation));
    write_trials(folder / series.aggregate_folder(variation), series, all.back());
  }
  if (!series.concurrencies.empty())
    write_variations(folder / series.sweep_folder(), series, outcomes, all);
}

}  // namespace replay
