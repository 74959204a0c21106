#include "experiment/compare/comparison.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "experiment/compare/differences.hpp"
#include "experiment/compare/pairs.hpp"
#include "trace/trace.hpp"

namespace replay {
namespace {

using Reading = std::optional<double>;

struct EffectSource {
  FigurePair effect;
  Reading (*read)(const Summary&, const Figures&);
};

Reading part_of(const std::optional<Level>& level, double Level::* part) {
  return level ? Reading((*level).*part) : std::nullopt;
}

constexpr auto effect_sources = std::to_array<EffectSource>({
    {{"request_throughput", "Requests/s"},
     [](const Summary&, const Figures& figures) { return figures.scalar(total::request_rate); }},
    {{output_effect, "Output tokens/s"},
     [](const Summary&, const Figures& figures) { return figures.scalar(total::output_rate); }},
    {{"output_token_throughput_per_gpu", "Output tokens/s per GPU"},
     [](const Summary&, const Figures& figures) {
       return figures.scalar(total::output_rate_per_gpu);
     }},
    {{"goodput", "Goodput, requests/s"},
     [](const Summary&, const Figures& figures) { return figures.scalar(total::goodput); }},
    {{"queue_time_ms", "Queue time, mean", FigurePair::Unit::ms},
     [](const Summary& run, const Figures&) {
       const auto& time = run.server.whole.queue_time;
       return time ? Reading(time->mean) : std::nullopt;
     }},
    {{"preemptions", "Preemptions", FigurePair::Unit::count},
     [](const Summary& run, const Figures&) { return run.server.whole.preemptions; }},
    {{"kv_usage_avg", "KV use, mean", FigurePair::Unit::share},
     [](const Summary& run, const Figures&) {
       return part_of(run.server.whole.kv_usage, &Level::mean);
     }},
    {{"kv_usage_max", "KV use, peak", FigurePair::Unit::share},
     [](const Summary& run, const Figures&) {
       return part_of(run.server.whole.kv_usage, &Level::max);
     }},
});

bool have_same_objectives(const Sides& sides) {
  return sides.a.front()->run.info.rules.slos == sides.b.front()->run.info.rules.slos;
}

Reading mean_over(const Runs& runs, const EffectSource& source, bool is_steady) {
  double sum = 0;
  for (const Result* result : runs) {
    const Summary& summary = result->summary;
    const Reading value =
        source.read(summary, (is_steady ? summary.steady.overall : summary.overall).figures);
    if (!value) return std::nullopt;
    sum += *value;
  }
  return ratio(sum, static_cast<double>(runs.size()));
}

std::vector<FigurePair> effects_between(const Sides& sides) {
  const auto leads_with_window = [](const Result* result) {
    return result->summary.window.counted.has_value();
  };
  const bool is_steady = std::ranges::all_of(sides.a, leads_with_window) &&
                         std::ranges::all_of(sides.b, leads_with_window);
  std::vector<FigurePair> effects;
  for (const EffectSource& source : effect_sources) {
    FigurePair effect = source.effect;
    if (effect.key == total::goodput.tag && !have_same_objectives(sides)) continue;
    effect.a = mean_over(sides.a, source, is_steady);
    effect.b = mean_over(sides.b, source, is_steady);
    if (effect.a || effect.b) effects.push_back(effect);
  }
  return effects;
}

ObjectivePair::Outcome outcome_in(const Runs& runs, const Slo& slo) {
  ObjectivePair::Outcome outcome;
  double sum = 0;
  size_t observed = 0;
  for (const Result* run : runs) {
    const auto result = std::ranges::find(run->summary.slos, slo, &SloResult::slo);
    if (result == run->summary.slos.end()) continue;
    ++outcome.runs;
    outcome.met += result->holds() ? 1U : 0U;
    sum += result->observed.value_or(0);
    observed += result->observed ? 1U : 0U;
  }
  if (observed > 0) outcome.observed = sum / static_cast<double>(observed);
  return outcome;
}

std::vector<ObjectivePair> pair_objectives(const Sides& sides) {
  std::vector<ObjectivePair> pairs;
  for (const Result* result : {sides.a.front(), sides.b.front()}) {
    for (const Slo& slo : result->run.info.rules.slos) {
      if (slo.rank && std::ranges::count(pairs, slo, &ObjectivePair::slo) == 0)
        pairs.push_back({slo, outcome_in(sides.a, slo), outcome_in(sides.b, slo)});
    }
  }
  return pairs;
}

/// Two runs that lie just either side of a limit differ only by noise.
bool wins_objective(const ObjectivePair::Outcome& one, const ObjectivePair::Outcome& other) {
  return one.runs > 0 && one.met == one.runs && other.runs > 0 && other.met == 0 &&
         other.observed > 1.1 * one.observed.value_or(0);
}

GroupChanges compare_group(const Sides& sides, const std::vector<Pair>& pairs,
                           const std::optional<std::string>& kind, const std::vector<Gate>& gates,
                           const std::vector<ObjectivePair>& objectives) {
  using enum Measure::What;
  GroupChanges group{kind, pairs.size(),
                     static_cast<uint64_t>(std::ranges::count_if(pairs, &Pair::succeeded))};
  std::vector<Measure> measures{{cache_hit}, {errors}};
  for (const Measure::What time : {ttft, itl, e2e})
    measures.insert(measures.end(), {{time, 50}, {time, 90}, {time, 99}});
  for (const Gate& gate : gates) {
    if (gate.kind == kind && std::ranges::count(measures, gate.measure) == 0)
      measures.push_back(gate.measure);
  }
  std::ranges::stable_sort(measures, {}, &Measure::what);
  for (const Measure& measure : measures)
    group.changes.push_back(estimate_change(sides, pairs, measure, kind));
  for (const auto& [slo, a, b] : objectives) {
    if (kind && slo.kind != kind) continue;
    group.gains_objective |= wins_objective(b, a);
    group.loses_objective |= wins_objective(a, b);
  }
  return group;
}

std::string kind_of(const Pair& pair) {
  return kind_label(pair.a->kind.empty() ? pair.b->kind : pair.a->kind);
}

std::optional<std::string> why_not_ranked(const Sides& sides,
                                          const std::vector<std::string>& unequal_work) {
  for (const auto& [runs, side] : {std::pair(&sides.b, "B"), {&sides.a, "A"}}) {
    for (const Result* result : *runs) {
      if (const auto& wrong = result->summary.verdict.wrong_work)
        return fmt::format("in {} {}", side, wrong->detail);
      if (was_abandoned(*result)) return fmt::format("{} was cut short, so it is not sound", side);
    }
  }
  return unequal_work.empty() ? std::nullopt : std::optional(unequal_work.front());
}

/// The figures stand, but without an interval, and so without a finding.
void withhold_findings(GroupChanges& group) {
  group.gains_objective = group.loses_objective = false;
  for (Change& change : group.changes) change.interval.reset();
}

const Change& change_under(const Comparison& comparison, const Gate& gate) {
  const auto kind = std::ranges::find(comparison.kinds, gate.kind, &GroupChanges::kind);
  if (gate.kind && kind == comparison.kinds.end()) {
    fail("--fail-on: no row of both runs has the kind {}; see the kinds in their reports",
         in_quotes(*gate.kind));
  }
  const GroupChanges& group = gate.kind ? *kind : comparison.overall;
  return *std::ranges::find(group.changes, gate.measure, &Change::measure);
}

/// Leaves out the repeats that were cut short, whose figures are those of another load.
Runs runs_that_count(const Runs& all, std::string_view side, std::vector<std::string>& warnings) {
  Runs runs;
  for (const Result* one : all) {
    const Result& result = *one;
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

std::optional<double> Comparison::change_in_output() const {
  const auto output = std::ranges::find(effects, output_effect, &FigurePair::key);
  const auto has_more_errors = [](const Change& change) {
    return change.measure.what == Measure::What::errors &&
           change.finding() == Change::Finding::regression;
  };
  if (!throughput_counts || output == effects.end() ||
      std::abs(output->change().value_or(0)) < 0.05 ||
      (output->change() > 0.0 && std::ranges::any_of(overall.changes, has_more_errors)))
    return std::nullopt;
  return output->change();
}

bool Comparison::is_trade_off(const GroupChanges& group) const {
  const double output = group.kind ? 0 : change_in_output().value_or(0);
  bool gains = output > 0 || group.gains_objective;
  bool loses = output < 0 || group.loses_objective;
  // An objective is often gained at the cost of a kind that is too small to move the whole.
  if (group.gains_objective && !group.kind)
    loses |= std::ranges::count(kinds, Change::Finding::regression, &GroupChanges::finding) > 0;
  for (const Change& change : group.changes) {
    const Change::Finding finding = change.finding();
    if (finding == Change::Finding::regression && change.measure.what == Measure::What::errors)
      return false;
    loses |= finding == Change::Finding::regression;
    gains |=
        finding == Change::Finding::improvement && change.measure.what != Measure::What::cache_hit;
  }
  return gains && loses && !is_model_error;
}

bool Comparison::passes_gates() const {
  if (std::ranges::count(gates, false, &GateResult::passed) > 0) return false;
  for (const GateResult& result : gates) {
    if (!result.passed)
      fail("--fail-on: cannot tell whether {} is within its limit, as {}", result.gate.label(),
           result.reason);
  }
  return true;
}

Comparison compare_sides(const Sides& all, const std::vector<Gate>& gates) {
  for (const Gate& gate : gates) {
    if (gate.measure.what == Measure::What::goodput &&
        (all.a.front()->run.info.rules.slos.empty() || !have_same_objectives(all)))
      fail("--fail-on: goodput needs the same objectives in both runs; make them with one --slo");
  }
  Comparison comparison;
  Sides sides = all;
  std::vector<std::string> of_repeats;
  if (all.has_repeats()) {
    sides.a = runs_that_count(all.a, "A", of_repeats);
    sides.b = runs_that_count(all.b, "B", of_repeats);
    sides.took_turns &= sides.a == all.a && sides.b == all.b;
    comparison.repeats = {sides.a.size(), sides.b.size()};
  }
  const Result& a = *sides.a.front();
  const Result& b = *sides.b.front();
  const std::vector<Pair> pairs = pair_rows(a.run, b.run);
  if (pairs.empty())
    fail("{} and {} have no trace row in common; compare runs of one trace", a.label, b.label);
  comparison.objectives = pair_objectives(sides);
  comparison.overall = compare_group(sides, pairs, std::nullopt, gates, comparison.objectives);
  std::map<std::string, std::vector<Pair>> by_kind;
  for (const Pair& pair : pairs) by_kind[kind_of(pair)].push_back(pair);
  if (by_kind.size() == 1 && by_kind.contains(kind_label(""))) by_kind.clear();
  for (const auto& [kind, of_kind] : by_kind)
    comparison.kinds.push_back(compare_group(sides, of_kind, kind, gates, comparison.objectives));
  comparison.effects = effects_between(sides);
  comparison.is_model_error = is_model_of_other(a.run, b.run);

  const std::vector<std::string> unequal_work = signs_of_unequal_work(pairs);
  comparison.warnings = differences_between(a, b);
  std::ranges::copy(unequal_work, std::back_inserter(comparison.warnings));
  std::ranges::move(of_repeats, std::back_inserter(comparison.warnings));
  comparison.not_ranked = why_not_ranked(sides, unequal_work);
  // A run that loses its long requests, or plays fewer, ends sooner and may seem the faster.
  const bool has_same_rows = play_same_rows(a.run, b.run);
  comparison.throughput_counts = has_same_rows && !comparison.not_ranked &&
                                 a.summary.verdict.is_sound() && b.summary.verdict.is_sound();
  if (comparison.not_ranked) {
    withhold_findings(comparison.overall);
    std::ranges::for_each(comparison.kinds, withhold_findings);
  }
  for (Change& change : comparison.overall.changes) {
    if (change.measure.is_rate() && !has_same_rows) change.interval.reset();
  }
  for (const Gate& gate : gates) {
    const Change& change = change_under(comparison, gate);
    if (const auto& why = comparison.not_ranked) {
      comparison.gates.push_back(
          {gate, change, std::nullopt, "the runs cannot be ranked: " + *why});
    } else {
      comparison.gates.push_back(judge_gate(gate, change, all));
    }
  }
  return comparison;
}

}  // namespace replay
