#include "compare/comparison.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "base/error.hpp"
#include "compare/differences.hpp"
#include "compare/model_error.hpp"
#include "math/bootstrap.hpp"
#include "record/load_differences.hpp"
#include "trace/trace.hpp"

namespace replay {
namespace {

using What = Measure::What;

constexpr auto measure_names =
    std::to_array<std::string_view>({"ttft", "itl", "e2e", "cache_hit", "errors"});
constexpr auto measure_labels =
    std::to_array<std::string_view>({"TTFT", "ITL", "Latency", "Cache hits", "Errors"});

struct Pair {
  const Record* a;
  const Record* b;

  [[nodiscard]] bool succeeded() const { return !a->failure && !b->failure; }
};

bool were_to_send_same_rows(const RunData& a, const RunData& b) {
  const auto is_as_planned = [](const RunData& run) {
    return !run.is_from_other_tool() && !run.info.load.pacing.is_closed_loop() &&
           run.selected.rows == run.info.plan.selected.rows;
  };
  const auto rows_of = [](const RunData& run) {
    const Load& load = run.info.load;
    return std::tuple(load.trace.sha256, run.selected.rows, run.selected.input_tokens,
                      run.info.plan.shard.index, load.pacing.order, load.pacing.seed);
  };
  return is_as_planned(a) && is_as_planned(b) && rows_of(a) == rows_of(b) &&
         same_shaping(a.info, b.info);
}

/// Its row or, in an agent tree, its stream and turn, and how often the run had sent that before.
using RowKey = std::tuple<uint64_t, std::string_view, uint32_t>;

std::vector<RowKey> keys_of(const RunData& run) {
  std::vector<RowKey> keys;
  keys.reserve(run.records.size());
  std::map<std::pair<std::string_view, uint32_t>, uint64_t> times_sent;
  for (const Record* record : run.records) {
    keys.push_back(record->tree ? RowKey(times_sent[{record->session, record->turn}]++,
                                         record->session, record->turn)
                                : RowKey(record->index, "", 0));
  }
  return keys;
}

/// In the order in which `a` sent them. Where both selected the same rows, one that only one of
/// them has a record of was lost in the other.
std::vector<Pair> pair_rows(const RunData& a, const RunData& b) {
  static const Record lost{.failure = Failure()};
  const bool same_rows = were_to_send_same_rows(a, b);
  std::map<RowKey, const Record*> unpaired;
  for (size_t place = 0; const RowKey& key : keys_of(b)) unpaired.emplace(key, b.records[place++]);
  std::vector<Pair> pairs;
  for (size_t place = 0; const RowKey& key : keys_of(a)) {
    const Record* record = a.records[place++];
    const auto twin = unpaired.extract(key);
    if (twin || same_rows) pairs.push_back({record, twin ? twin.mapped() : &lost});
  }
  for (const auto& [index, record] : unpaired) {
    if (same_rows) pairs.push_back({&lost, record});
  }
  return pairs;
}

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

/// Where replies may end early, or a folder does not say what was asked, only the other run shows
/// that a server did less.
void warn_of_unequal_work(const std::vector<Pair>& pairs, std::vector<std::string>& warnings) {
  for (const auto& [metric, name] :
       {std::pair(Metric::input_tokens, "prompt"), {Metric::output_tokens, "output"}}) {
    double in_a = 0;
    double in_b = 0;
    for (const Pair& pair : pairs) {
      const auto first = pair.a->metrics[metric];
      const auto second = pair.b->metrics[metric];
      if (!first || !second || !pair.succeeded()) continue;
      in_a += *first;
      in_b += *second;
    }
    const double change = ratio(in_b - in_a, in_a).value_or(0);
    if (std::abs(change) <= 0.1) continue;
    warnings.push_back(fmt::format(
        "the same rows have {} {} {} tokens in B than in A, so the times are for different work",
        format_percent(std::abs(change)), change < 0 ? "fewer" : "more", name));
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

std::string_view Measure::metric() const { return measure_names.at(static_cast<size_t>(what)); }

std::string Measure::label() const {
  const std::string_view name = measure_labels.at(static_cast<size_t>(what));
  if (is_share()) return std::string(name);
  return rank ? fmt::format("{} p{}", name, format_plain(*rank, 6)) : fmt::format("{} mean", name);
}

Change::Finding Change::finding() const {
  if (!interval) return Finding::unknown;
  const bool higher = interval->low > negligible_change;
  if (!higher && interval->high >= -negligible_change) {
    const double large_change = measure.is_share() ? 0.05 : 0.1;
    return std::max(-interval->low, interval->high) > large_change ? Finding::inconclusive
                                                                   : Finding::unchanged;
  }
  return higher == (measure.what == What::cache_hit) ? Finding::improvement : Finding::regression;
}

std::string_view name_of(Change::Finding finding) {
  constexpr auto names = std::to_array<std::string_view>(
      {"unchanged", "regression", "improvement", "unknown", "inconclusive"});
  return names.at(static_cast<size_t>(finding));
}

Change::Finding GroupChanges::finding() const {
  using Finding = Change::Finding;
  for (const Finding finding : {Finding::regression, Finding::improvement}) {
    if (std::ranges::count(changes, finding, &Change::finding) > 0) return finding;
  }
  const auto has_interval = [](const Change& change) { return change.interval.has_value(); };
  if (pairs < 10 || std::ranges::none_of(changes, has_interval)) return Finding::unknown;
  const auto leaves_doubt = [](const Change& change) {
    return change.finding() == Finding::inconclusive && change.measure.rank.value_or(50) == 50;
  };
  return std::ranges::any_of(changes, leaves_doubt) ? Finding::inconclusive : Finding::unchanged;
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

Gate parse_gate(std::string_view text) {
  const Objective given = split_objective(text, "[KIND:]METRIC[:pNN]=PERCENT", "ttft:p90=10%");
  const auto* name = std::ranges::find(measure_names, given.metric);
  if (name == measure_names.end()) {
    fail("{} is not a metric; use ttft, itl (or tpot), e2e, cache_hit or errors",
         in_quotes(given.metric));
  }
  const Measure measure{static_cast<What>(name - measure_names.begin()), given.rank};
  if (measure.is_share() && measure.rank)
    fail("{} has no percentiles; write it as {}=5%", *name, *name);
  const auto percent = given.value.ends_with('%')
                           ? to_number(given.value.substr(0, given.value.size() - 1))
                           : std::nullopt;
  if (!percent || *percent < 0)
    fail("{} is not a percentage; write it as 10%", in_quotes(given.value));
  return {given.kind, measure, *percent / 100};
}

bool GateResult::has_failed() const {
  if (!change.interval) return false;
  const bool lower_is_worse = change.measure.what == What::cache_hit;
  const double surely_worse_by = lower_is_worse ? -change.interval->high : change.interval->low;
  return surely_worse_by > std::min(negligible_change, gate.limit / 2) &&
         std::abs(change.change.value_or(0)) > gate.limit;
}

bool GateResult::is_inconclusive() const {
  if (!change.interval || change.finding() != Change::Finding::inconclusive) return false;
  const bool lower_is_worse = change.measure.what == What::cache_hit;
  return !has_failed() &&
         (lower_is_worse ? -change.interval->low : change.interval->high) > gate.limit;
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
                        .settings = pair_settings(a, b),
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

  const auto unlike = static_cast<uint64_t>(std::ranges::count_if(pairs, [&](const Pair& pair) {
    const auto first = pair.a->known_length();
    const auto second = pair.b->known_length();
    return first && second && std::abs(*first - *second) > 64 + (0.05 * *first);
  }));
  if (unlike > 0) {
    comparison.warnings.push_back(
        fmt::format("the prompts of {} differ in length, so they are not the same rows",
                    count_of(unlike, "pair")));
  }
  const uint64_t rows = std::max(a.summary.rows.selected, b.summary.rows.selected);
  if (comparison.overall.pairs < rows && !restate) {
    comparison.warnings.push_back(
        fmt::format("the times are those of the {} of {} that succeeded in both runs",
                    format_count(comparison.overall.pairs), count_of(rows, "row")));
  }
  return comparison;
}

}  // namespace replay
