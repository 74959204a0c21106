#include <algorithm>

#include "base/text.hpp"
#include "experiment/compare/differences.hpp"
#include "report/comparison/comparison_report.hpp"
#include "report/setup.hpp"

namespace replay {
namespace {

std::vector<ShownSetting> all_settings_of(const Result& result) {
  const RunInfo& info = result.run.info;
  std::vector<ShownSetting> shown = show_settings(result.summary.engine);
  const auto add_first = [&](const char* key, const char* label, std::string value) {
    if (!value.empty()) shown.insert(shown.begin(), {key, label, std::move(value), true});
  };
  add_first("gpus", "GPUs", info.gpus ? std::to_string(*info.gpus) : "");
  add_first("model", "model", info.load.body.model);
  add_first("version", "version", result.summary.engine.version);
  add_first("engine", "engine", result.summary.engine.name);
  return shown;
}

void write_change(JsonWriter& json, const Change& change) {
  json.field("metric", change.measure.metric());
  json.field("percentile", change.measure.rank);
  json.field("a", change.a);
  json.field("b", change.b);
  json.field("change", change.change);
  json.key("interval").object_or_null(change.interval, [&](const Interval& interval) {
    json.field("low", interval.low);
    json.field("high", interval.high);
  });
  json.field("finding", name_of(change.finding()));
}

void write_objective(JsonWriter& json, const ObjectivePair& pair) {
  json.field("kind", pair.slo.kind);
  json.field("metric", naming(pair.slo.metric).tag);
  json.field("percentile", pair.slo.rank);
  json.field("limit", pair.slo.limit);
  for (const auto& [key, outcome] : {std::pair("a", &pair.a), {"b", &pair.b}}) {
    json.key(key).object_or_null(outcome->runs > 0 ? outcome : nullptr,
                                 [&](const ObjectivePair::Outcome& known) {
                                   json.field("observed", known.observed);
                                   json.field("passed", known.met == known.runs);
                                 });
  }
}

void write_group(JsonWriter& json, const Comparison& comparison, const GroupChanges& group) {
  json.field("finding", name_of(group.finding()));
  json.field("trade_off", comparison.is_trade_off(group));
  json.field("rows", group.rows);
  json.field("pairs", group.pairs);
  json.key("changes").objects(group.changes,
                              [&](const Change& change) { write_change(json, change); });
}

}  // namespace

std::vector<SettingPair> pair_settings(const Result& a, const Result& b) {
  std::vector<SettingPair> pairs;
  for (const auto& [key, label, value, is_main] : all_settings_of(a))
    pairs.push_back({key, label, value, std::nullopt, is_main});
  for (const auto& [key, label, value, is_main] : all_settings_of(b)) {
    const auto twin = std::ranges::find(pairs, key, &SettingPair::key);
    if (twin != pairs.end()) {
      twin->b = value;
    } else {
      pairs.push_back({key, label, std::nullopt, value, is_main});
    }
  }
  std::ranges::stable_partition(pairs, &SettingPair::is_main);
  return pairs;
}

std::string SettingPair::in_words(const std::optional<std::string>& value) const {
  return value ? printable(setting_in_words(key, *value), 60) : "n/a";
}

void write_comparison(JsonWriter& json, const Results& results, const Comparison& comparison) {
  json.field("a", results[0].label);
  json.field("b", results[1].label);
  json.field("confidence", comparison_confidence);
  if (const auto& repeats = comparison.repeats) {
    json.field("a_runs", repeats->first);
    json.field("b_runs", repeats->second);
  }
  json.field("not_ranked", comparison.not_ranked);
  const RunInfo& a = results[0].run.info;
  json.field("a_source", name_of(a.source));
  json.field("b_source", name_of(results[1].run.info.source));
  for (const Result& result : results) {
    if (!result.run.info.simulation) continue;
    json.key(&result == &results[0] ? "a_simulated" : "b_simulated").object([&] {
      write_source(json, *result.run.info.simulation);
    });
  }
  if (comparison.is_model_error) {
    json.key("model_error").objects(comparison.overall.changes, [&](const Change& change) {
      json.field("metric", change.measure.metric());
      json.field("percentile", change.measure.rank);
      json.field("error", model_error(change, a.simulation.has_value()));
    });
  }
  json.key("objectives").objects(comparison.objectives, [&](const ObjectivePair& pair) {
    write_objective(json, pair);
  });
  write_group(json, comparison, comparison.overall);
  json.key("settings").objects(pair_settings(results[0], results[1]), [&](const SettingPair& pair) {
    json.field("name", pair.key);
    json.field("a", pair.a);
    json.field("b", pair.b);
    json.field("differs", pair.differs());
  });
  json.key("effects").objects(comparison.effects, [&](const FigurePair& effect) {
    json.field("metric", effect.key);
    json.field("a", effect.a);
    json.field("b", effect.b);
    json.field("change", effect.change());
  });
  json.key("by_kind").object([&] {
    for (const GroupChanges& group : comparison.kinds)
      json.key(group.kind.value_or("")).object([&] { write_group(json, comparison, group); });
  });
  json.key("fail_on").objects(comparison.gates, [&](const GateResult& result) {
    json.field("kind", result.gate.kind);
    write_change(json, result.change);
    json.field("limit", result.gate.limit);
    json.field("passed", result.passed);
    json.field("reason", unless_empty(result.reason));
    json.field("rows_needed", result.rows_needed);
    json.field("repeats_needed", result.repeats_needed);
  });
  json.field("warnings", comparison.warnings);
}

}  // namespace replay
