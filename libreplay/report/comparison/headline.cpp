#include "report/comparison/headline.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.hpp"
#include "experiment/compare/model_error.hpp"
#include "results/causes/wording.hpp"

namespace replay {
namespace {

/// "TTFT (p50 +35%)" for each metric with this finding, at the lowest percentile that has it.
std::vector<std::string> metrics_with(const GroupChanges& group, Change::Finding finding) {
  constexpr std::array names{"TTFT", "ITL", "latency", "cache hits", "errors"};
  std::vector<std::string> found;
  std::optional<Measure::What> last;
  for (const Change& change : group.changes) {
    const Measure& measure = change.measure;
    if (change.finding() != finding || std::exchange(last, measure.what) == measure.what) continue;
    const std::string label = measure.label();
    found.push_back(fmt::format("{} ({}{})", names.at(static_cast<size_t>(measure.what)),
                                measure.is_share() ? "" : label.substr(label.rfind(' ') + 1) + ' ',
                                signed_change(measure.is_share(), change.change.value_or(0))));
  }
  return found;
}

std::string listed(const std::vector<std::string>& parts) {
  return parts.size() == 2 ? join(parts, " and ") : join_with_and(parts);
}

Banner model_error_of(const Results& results, const GroupChanges& group) {
  std::vector<std::string> errors;
  for (const Change& change : group.changes) {
    const auto error = model_error(change, results[0].run.info.simulation.has_value());
    if (!error || change.measure.what == Measure::What::e2e ||
        change.measure.what == Measure::What::errors)
      continue;
    errors.push_back(fmt::format("{} {}", change.measure.label(),
                                 signed_change(change.measure.is_share(), *error)));
  }
  return {Tone::plain, "MODEL ERROR",
          errors.empty() ? "the two runs have no figure in common"
                         : "simulated against measured: " + join(errors, ", ")};
}

Banner ranking_of(const Comparison& comparison, const GroupChanges& group) {
  std::vector<std::string> worse = metrics_with(group, Change::Finding::regression);
  std::vector<std::string> better = metrics_with(group, Change::Finding::improvement);
  if (const auto output = comparison.change_in_output(); output && !group.kind) {
    (*output > 0 ? better : worse)
        .push_back(fmt::format("throughput ({})", signed_change(false, *output)));
  }
  if (comparison.is_trade_off(group)) {
    return {Tone::warning, "TRADE-OFF",
            fmt::format("B is better in {}, but worse in {}.", listed(better), listed(worse))};
  }
  if (group.finding() == Change::Finding::improvement) {
    const auto may_be_worse = std::ranges::find_if(group.changes, [](const Change& change) {
      return change.finding() == Change::Finding::inconclusive && change.measure.rank == 50.0 &&
             change.change > 0.1;
    });
    return {Tone::good, "IMPROVEMENT",
            fmt::format("B is better in {}.{}", listed(better),
                        may_be_worse == group.changes.end()
                            ? ""
                            : fmt::format(" {} may be worse ({}).", may_be_worse->measure.label(),
                                          signed_change(false, *may_be_worse->change)))};
  }
  return {Tone::bad, "REGRESSION",
          fmt::format("B is worse in {}{}.", listed(worse),
                      better.empty() ? "" : ", though better in " + listed(better))};
}

Banner finding_of(const Comparison& comparison, const GroupChanges& group) {
  if (comparison.not_ranked) return {Tone::warning, "NOT RANKED", *comparison.not_ranked};
  const std::string open = listed(metrics_with(group, Change::Finding::inconclusive));
  switch (group.finding()) {
    case Change::Finding::regression:
    case Change::Finding::improvement: return ranking_of(comparison, group);
    case Change::Finding::unknown:
      return {Tone::warning, "UNKNOWN", "Too few rows succeeded in both runs to compare them."};
    case Change::Finding::inconclusive:
      return {Tone::warning, "INCONCLUSIVE",
              "The noise could hide a large change in " + open + ". Longer runs would tell."};
    case Change::Finding::unchanged: break;
  }
  return {Tone::plain, "UNCHANGED",
          "No latency changed by more than the noise, or by more than 2%." +
              (open.empty() ? "" : " The runs are too short to tell for " + open + '.')};
}

std::string describe_differences(const std::vector<SettingPair>& settings) {
  std::vector<const SettingPair*> differing;
  for (const SettingPair& pair : settings) {
    if (pair.differs()) differing.push_back(&pair);
  }
  if (differing.empty()) return "";
  // The engine's own names often say again what a main setting has said.
  std::vector<std::string> parts;
  for (const SettingPair* pair : differing) {
    if (parts.size() == 3 || pair->is_main != differing.front()->is_main) break;
    parts.push_back(fmt::format("{}{} ({} in A, {} in B)",
                                pair->is_main && !pair->label.ends_with('s') ? "the " : "",
                                pair->label, pair->in_words(pair->a), pair->in_words(pair->b)));
  }
  return fmt::format("The deployments differ in {}.", listed(parts));
}

}  // namespace

std::string signed_change(bool is_share, double change) {
  const double rounded = std::round(change * 1000) / 10;
  std::string number = rounded == 0 ? "0" : fmt::format("{:+.1f}", rounded);
  if (rounded >= 100) number = '+' + format_number(rounded);
  return number + (is_share ? " pt" : "%");
}

Banner outcome_of(const Results& results, const Comparison& comparison, const GroupChanges& group) {
  if (comparison.is_model_error && !comparison.not_ranked) return model_error_of(results, group);
  Banner banner = finding_of(comparison, group);
  if (!group.kind && (results[0].run.info.simulation || results[1].run.info.simulation))
    banner.word = "SIMULATED: " + banner.word;
  return banner;
}

std::string describe_reasons(const Results& results, const Comparison& comparison) {
  std::string text = describe_differences(comparison.settings);
  for (const Result& result : results) {
    const Causes& causes = result.summary.causes;
    if (causes.episodes.empty() || causes.episodes.front().cause == SlowCause::unexplained)
      continue;
    const Episode& episode = causes.episodes.front();
    text += fmt::format(" In {}{}, {} most likely slowed {}. {}",
                        comparison.repeats ? "the first run of " : "",
                        &result == &results[0] ? "A" : "B", title_of(episode.cause),
                        count_of(causes.requests_of(episode.cause), "request"),
                        describe_evidence(result.run, causes, episode));
  }
  return std::string(trim(text));
}

}  // namespace replay
