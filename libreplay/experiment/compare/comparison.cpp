#include "experiment/compare/comparison.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "experiment/compare/differences.hpp"
#include "experiment/compare/pairs.hpp"
#include "math/bootstrap.hpp"
#include "math/student.hpp"
#include "trace/trace.hpp"

namespace replay {
namespace {

using Reading = std::optional<double>;

struct EffectSource {
  FigurePair effect;
  Reading (*read)(const Summary&);
};

Reading part_of(const std::optional<Level>& level, double Level::* part) {
  return level ? Reading((*level).*part) : std::nullopt;
}

constexpr auto effect_sources = std::to_array<EffectSource>({
    {{"request_throughput", "Requests/s"},
     [](const Summary& run) { return run.overall.figures.scalar(total::request_rate); }},
    {{output_effect, "Output tokens/s"},
     [](const Summary& run) { return run.overall.figures.scalar(total::output_rate); }},
    {{"output_token_throughput_per_gpu", "Output tokens/s per GPU"},
     [](const Summary& run) { return run.overall.figures.scalar(total::output_rate_per_gpu); }},
    {{"goodput", "Goodput, requests/s"},
     [](const Summary& run) { return run.overall.figures.scalar(total::goodput); }},
    {{"queue_time_ms", "Queue time, mean", FigurePair::Unit::ms},
     [](const Summary& run) {
       const auto& time = run.server.whole.queue_time;
       return time ? Reading(time->mean) : std::nullopt;
     }},
    {{"preemptions", "Preemptions", FigurePair::Unit::count},
     [](const Summary& run) { return run.server.whole.preemptions; }},
    {{"kv_usage_avg", "KV use, mean", FigurePair::Unit::share},
     [](const Summary& run) { return part_of(run.server.whole.kv_usage, &Level::mean); }},
    {{"kv_usage_max", "KV use, peak", FigurePair::Unit::share},
     [](const Summary& run) { return part_of(run.server.whole.kv_usage, &Level::max); }},
});

Reading mean_over(const std::vector<const Result*>& runs, const EffectSource& source) {
  double sum = 0;
  for (const Result* result : runs) {
    const Reading value = source.read(result->summary);
    if (!value) return std::nullopt;
    sum += *value;
  }
  return ratio(sum, static_cast<double>(runs.size()));
}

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

using Runs = std::vector<const Result*>;

std::vector<double> figures_in(const Runs& runs, const Measure& measure,
                               const std::optional<std::string>& kind) {
  std::vector<double> values;
  for (const Result* result : runs) {
    if (const auto value = figure_of(result->run, measure, kind)) values.push_back(*value);
  }
  return values;
}

Change change_across(const Runs& a, const Runs& b, const Measure& measure,
                     const std::optional<std::string>& kind) {
  const auto first = estimate_mean(figures_in(a, measure, kind), comparison_confidence);
  const auto second = estimate_mean(figures_in(b, measure, kind), comparison_confidence);
  Change change{measure};
  if (first) change.a = first->mean;
  if (second) change.b = second->mean;
  if (!first || !second) return change;
  if (measure.is_share()) {
    change.change = second->mean - first->mean;
    if (const auto margin = margin_of_difference(*first, *second, comparison_confidence))
      change.interval = {std::max(*change.change - *margin, -1.0),
                         std::min(*change.change + *margin, 1.0)};
    return change;
  }
  if (first->mean <= 0 || second->mean <= 0) return change;
  // Times vary in proportion to their size, so the interval is one for the ratio's logarithm.
  const auto relative = [](Estimate estimate) {
    estimate.deviation /= estimate.mean;
    return estimate;
  };
  const double factor = second->mean / first->mean;
  change.change = factor - 1;
  if (const auto margin =
          margin_of_difference(relative(*first), relative(*second), comparison_confidence))
    change.interval = {(factor * std::exp(-*margin)) - 1, (factor * std::exp(*margin)) - 1};
  return change;
}

/// Leaves out the runs that were cut short, whose figures are those of another load.
Runs runs_that_count(const Results& results, size_t from, size_t to, std::string_view side,
                     std::vector<std::string>& warnings) {
  Runs runs;
  for (size_t place = from; place < to; ++place) {
    const Result& result = results[place];
    if (result.summary.verdict.partial) {
      warnings.push_back(
          fmt::format("{} of {} was cut short, and is left out", result.label, side));
      continue;
    }
    runs.push_back(&result);
    if (runs.size() == 1) continue;  // The comparison of the first two speaks of it.
    const auto differences = differences_in_load(runs.front()->run.info, result.run.info);
    if (!differences.empty()) {
      const auto& [what, first, second] = differences.front();
      fail("{} and {} are not repeats of one run, as {} differs: {} and {}; compare them apart",
           runs.front()->label, result.label, what, first, second);
    }
    for (const Check& check : result.summary.verdict.checks) {
      if (!check.passed)
        warnings.push_back(fmt::format("{} of {} failed the check {}: {}", result.label, side,
                                       check.name(), check.detail));
    }
  }
  if (runs.empty())
    fail("every run of {} was cut short; compare single runs, or run it again", side);
  return runs;
}

}  // namespace

std::optional<double> FigurePair::change() const {
  if (!a || !b) return std::nullopt;
  if (unit == Unit::share || a == b) return *b - *a;
  return ratio(*b - *a, *a);
}

std::vector<FigurePair> effects_between(const std::vector<const Result*>& a,
                                        const std::vector<const Result*>& b) {
  std::vector<FigurePair> effects;
  const bool has_same_objectives = a.front()->run.info.rules.slos == b.front()->run.info.rules.slos;
  for (const EffectSource& source : effect_sources) {
    FigurePair effect = source.effect;
    if (effect.key == total::goodput.tag && !has_same_objectives) continue;
    effect.a = mean_over(a, source);
    effect.b = mean_over(b, source);
    if (effect.a || effect.b) effects.push_back(effect);
  }
  return effects;
}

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

Comparison compare_repeats(const Results& results, size_t runs_of_a,
                           const std::vector<Gate>& gates) {
  std::vector<std::string> warnings;
  const Runs a = runs_that_count(results, 0, runs_of_a, "A", warnings);
  const Runs b = runs_that_count(results, runs_of_a, results.size(), "B", warnings);
  // One that did not do the trace's work stands for its side, so that nothing is ranked.
  const auto spokesman = [](const Runs& runs) {
    const auto wrong = std::ranges::find_if(
        runs, [](const Result* result) { return result->summary.verdict.wrong_work.has_value(); });
    return wrong != runs.end() ? *wrong : runs.front();
  };
  Comparison comparison =
      compare_runs(*spokesman(a), *spokesman(b), gates, [&](GroupChanges& group) {
        for (Change& change : group.changes)
          change = change_across(a, b, change.measure, group.kind);
      });
  comparison.effects = effects_between(a, b);
  comparison.repeats = {a.size(), b.size()};
  std::ranges::move(warnings, std::back_inserter(comparison.warnings));
  return comparison;
}

}  // namespace replay
