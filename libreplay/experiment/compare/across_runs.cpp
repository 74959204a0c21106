#include "experiment/compare/across_runs.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "experiment/compare/differences.hpp"
#include "math/student.hpp"

namespace replay {
namespace {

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
