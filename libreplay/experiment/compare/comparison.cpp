#include "experiment/compare/comparison.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "experiment/compare/differences.hpp"
#include "experiment/compare/model_error.hpp"
#include "experiment/compare/pairs.hpp"
#include "math/bootstrap.hpp"
#include "trace/trace.hpp"

namespace replay {
namespace {

using What = Measure::What;

/// A wait at the cap is the server's doing, and is part of the time. Our own lateness is not.
std::optional<double> value_of(const RunData& run, const Record& record, What what) {
  const Metrics& metrics = record.metrics;
  if (what == What::errors) return record.failure ? 1 : 0;
  if (record.failure) return std::nullopt;
  if (what == What::itl) return metrics[Metric::itl];
  if (what == What::cache_hit) {
    if (!run.cache_reported || !metrics[Metric::usage_prompt]) return std::nullopt;
    return metrics[Metric::usage_cached].value_or(0);
  }
  const auto time = metrics[what == What::ttft ? Metric::ttft : Metric::latency];
  return time ? std::optional(*time + metrics[Metric::concurrency_wait].value_or(0)) : std::nullopt;
}

/// One run's values of one metric, on the rows where both runs have it.
struct Side {
  WeightedValues values;
  WeightedValues prompts;

  void add(size_t row, const Record& record, double value) {
    values.add(row, value);
    prompts.add(row, record.metrics[Metric::usage_prompt].value_or(0));
  }
  [[nodiscard]] std::optional<double> figure(const Measure& measure, Weights weights) const {
    if (measure.rank) return values.percentile(weights, *measure.rank);
    return ratio(values.sum(weights),
                 measure.what == What::cache_hit ? prompts.sum(weights) : values.count(weights));
  }
};

struct Sides {
  Side a, b;

  [[nodiscard]] Change change(const Measure& measure, Weights weights) const {
    Change found{measure, a.figure(measure, weights), b.figure(measure, weights)};
    if (found.a && found.b) {
      found.change =
          measure.is_share() ? *found.b - *found.a : ratio(*found.b - *found.a, *found.a);
    }
    return found;
  }
  /// A percentile says nothing of its own noise unless some rows lie beyond it.
  [[nodiscard]] bool suffice_for(const Measure& measure) const {
    const auto rows = static_cast<double>(a.values.size());
    const double rank = measure.rank.value_or(50);
    return rows >= 10 && rows * std::min(rank, 100 - rank) >= 199.9;
  }
};

Sides sides_of(const RunData& a, const RunData& b, const std::vector<Pair>& pairs, What what) {
  Sides sides;
  for (size_t row = 0; row < pairs.size(); ++row) {
    const auto first = value_of(a, *pairs[row].a, what);
    const auto second = value_of(b, *pairs[row].b, what);
    if (!first || !second) continue;
    sides.a.add(row, *pairs[row].a, *first);
    sides.b.add(row, *pairs[row].b, *second);
  }
  sides.a.values.sort();
  sides.b.values.sort();
  return sides;
}

std::optional<Interval> interval_of(const Sides& sides, const Change& change, size_t rows) {
  if (!change.change || !sides.suffice_for(change.measure)) return std::nullopt;
  BlockBootstrap bootstrap(rows);
  std::vector<double> changes;
  for (size_t left = std::clamp<size_t>(10'000'000 / rows, 400, 2000); left > 0; --left) {
    if (const auto found = sides.change(change.measure, bootstrap.resample()).change)
      changes.push_back(*found);
  }
  if (changes.empty()) return std::nullopt;
  std::ranges::sort(changes);
  const double middle = *change.change;
  const auto reach = [&](double rank) {
    return (percentile_of(changes, rank) - middle) * bootstrap.widening();
  };
  const double tail = 50 * (1 - comparison_confidence);
  return Interval{std::max(middle + std::min(reach(tail), 0.0), -1.0),
                  middle + std::max(reach(100 - tail), 0.0)};
}

GroupChanges compare_group(const RunData& a, const RunData& b, const std::vector<Pair>& pairs,
                           const std::optional<std::string>& kind, const std::vector<Gate>& gates) {
  GroupChanges group{kind, pairs.size(),
                     static_cast<uint64_t>(std::ranges::count_if(pairs, &Pair::succeeded))};
  const std::vector<int32_t> once(pairs.size(), 1);
  for (const What what : {What::ttft, What::itl, What::e2e, What::cache_hit, What::errors}) {
    std::vector<Measure> measures{{what, 50}, {what, 90}, {what, 99}};
    if (measures.front().is_share()) measures = {{what}};
    for (const Gate& gate : gates) {
      const bool is_new = std::ranges::count(measures, gate.measure) == 0;
      if (gate.kind == kind && gate.measure.what == what && is_new)
        measures.push_back(gate.measure);
    }
    const Sides sides = sides_of(a, b, pairs, what);
    for (const Measure& measure : measures) {
      Change& change = group.changes.emplace_back(sides.change(measure, once));
      change.interval = interval_of(sides, change, pairs.size());
    }
  }
  return group;
}

std::string kind_of(const Pair& pair) {
  return kind_label(pair.a->kind.empty() ? pair.b->kind : pair.a->kind);
}

/// Times are for different work, so they stand without an interval and so without a finding.
void withhold_ranking(const Result& a, const Result& b, Comparison& comparison) {
  const auto& in_a = a.summary.verdict.wrong_work;
  const auto& in_b = b.summary.verdict.wrong_work;
  if (const auto& wrong = in_b ? in_b : in_a) {
    comparison.not_ranked = fmt::format("in {} {}", in_b ? "B" : "A", wrong->detail);
    for (Change& change : comparison.overall.changes) change.interval.reset();
    for (GroupChanges& group : comparison.kinds) {
      for (Change& change : group.changes) change.interval.reset();
    }
  }
}

GateResult judge_gate(const Comparison& comparison, const Gate& gate) {
  const auto kind = std::ranges::find(comparison.kinds, gate.kind, &GroupChanges::kind);
  if (gate.kind && kind == comparison.kinds.end()) {
    fail("--fail-on: no row of both runs has the kind {}; see the kinds in their reports",
         in_quotes(*gate.kind));
  }
  const GroupChanges& group = gate.kind ? *kind : comparison.overall;
  return {gate, *std::ranges::find(group.changes, gate.measure, &Change::measure)};
}

}  // namespace

std::optional<double> Comparison::change_in_output() const {
  const auto output = std::ranges::find(effects, output_effect, &FigurePair::key);
  if (output == effects.end() || std::abs(output->change().value_or(0)) < 0.05) return std::nullopt;
  return output->change();
}

bool Comparison::is_trade_off(const GroupChanges& group) const {
  const double output = group.kind ? 0 : change_in_output().value_or(0);
  bool gains = output > 0;
  bool loses = output < 0;
  for (const Change& change : group.changes) {
    const Change::Finding finding = change.finding();
    if (finding == Change::Finding::regression && change.measure.what == What::errors) return false;
    loses |= finding == Change::Finding::regression;
    gains |= finding == Change::Finding::improvement && change.measure.what != What::cache_hit;
  }
  return gains && loses && !is_model_error;
}

bool Comparison::passes_gates() const {
  if (not_ranked && !gates.empty())
    fail("--fail-on: the runs cannot be ranked, as {}", *not_ranked);
  if (std::ranges::any_of(gates, &GateResult::has_failed)) return false;
  for (const GateResult& result : gates) {
    if (result.change.interval) continue;
    fail(
        "--fail-on: too few rows have {} in both runs to judge it; unless a warning says why it is "
        "unknown, run longer or choose a lower percentile",
        result.gate.measure.label());
  }
  return true;
}

std::optional<double> figure_of(const RunData& run, const Measure& measure,
                                const std::optional<std::string>& kind) {
  Side side;
  for (size_t row = 0; row < run.records.size(); ++row) {
    const Record& record = *run.records[row];
    const auto value = value_of(run, record, measure.what);
    if (value && (!kind || kind_label(record.kind) == *kind)) side.add(row, record, *value);
  }
  side.values.sort();
  return side.figure(measure, std::vector<int32_t>(run.records.size(), 1));
}

Comparison compare_runs(const Result& a, const Result& b, const std::vector<Gate>& gates,
                        const std::function<void(GroupChanges&)>& restate) {
  const std::vector<Pair> pairs = pair_rows(a.run, b.run);
  if (pairs.empty())
    fail("{} and {} have no trace row in common; compare runs of one trace", a.label, b.label);
  Comparison comparison{.overall = compare_group(a.run, b.run, pairs, std::nullopt, gates),

                        .effects = effects_between({&a}, {&b}),
                        .warnings = differences_between(a, b),
                        .is_model_error = is_model_of_other(a.run, b.run)};

  std::map<std::string, std::vector<Pair>> by_kind;
  for (const Pair& pair : pairs) by_kind[kind_of(pair)].push_back(pair);
  if (by_kind.size() == 1 && by_kind.contains(kind_label(""))) by_kind.clear();
  for (const auto& [kind, of_kind] : by_kind) {
    comparison.kinds.push_back(compare_group(a.run, b.run, of_kind, kind, gates));
  }
  if (restate) {
    restate(comparison.overall);
    std::ranges::for_each(comparison.kinds, restate);
  }
  withhold_ranking(a, b, comparison);
  for (const Gate& gate : gates) {
    if (!comparison.gates.emplace_back(judge_gate(comparison, gate)).is_inconclusive()) continue;
    comparison.warnings.push_back(
        fmt::format("--fail-on: the runs are too noisy to show that {} is within its limit, though "
                    "it does not fail; run longer",
                    gate.measure.label()));
  }
  if (!comparison.not_ranked) warn_of_unequal_work(pairs, comparison.warnings);
  warn_of_unlike_prompts(pairs, comparison.warnings);
  const uint64_t rows = std::max(a.summary.rows.selected, b.summary.rows.selected);
  if (comparison.overall.pairs < rows && !restate) {
    comparison.warnings.push_back(
        fmt::format("the times are those of the {} of {} that succeeded in both runs",
                    format_count(comparison.overall.pairs), count_of(rows, "row")));
  }
  return comparison;
}

}  // namespace replay
