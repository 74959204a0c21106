#include "compat/exit_rules.hpp"

#include <algorithm>
#include <csignal>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "results/summary.hpp"

namespace replay {
namespace {

/// Ctrl+C is no failure.
int exit_code_after(int signal) {
  return signal == SIGINT ? exit_valid : exit_code_of_signal(signal);
}

bool misses_coverage(const Result& result) {
  const auto submission = judge_submission(result.run, result.summary);
  return submission && submission->coverage_fails;
}

}  // namespace

int exit_code_as_aiperf(const FinishedRun& finished, const Result* result) {
  if (finished.signal) return exit_code_after(*finished.signal);
  if (result == nullptr || finished.end.reason != RunEnd::Reason::finished) return exit_invalid;
  if (misses_coverage(*result)) {
    const AiperfCoverage& coverage = result->summary.coverage;
    log::error(
        fmt::format("ProfileMetricCoverageError: Profiling metric coverage below the required "
                    "95.0% for phase 'profiling': "
                    "TTFT {}, inter-token latency {}; see the check coverage above",
                    format_percent(coverage.ttft), format_percent(coverage.itl)));
    return exit_invalid;
  }
  for (const Check& check : result->summary.verdict.checks) {
    if (!check.passed)
      log::warning(
          fmt::format("the check {} failed, which by AIPerf's rules does not change the exit code",
                      check.name()));
  }
  return exit_valid;
}

SeriesOutcomes outcomes_as_aiperf(const RunSeries& series, const FinishedExperiment& finished) {
  SeriesOutcomes outcomes(series.runs.size());
  size_t begun = 0;
  for (const Place& place : finished.results.places) {
    const auto index =
        static_cast<size_t>(std::ranges::find(series.runs, place.path(), &RunSeries::Run::folder) -
                            series.runs.begin());
    if (index == outcomes.size()) continue;
    begun = std::max(begun, index + 1);
    const SweepPoint* run = finished.results.find_run(place);
    if (run == nullptr || run->stopped_early || run->summary.rows.succeeded == 0) continue;
    // Only a scenario has a rule that needs the records.
    if (run->info.aiperf.scenario &&
        misses_coverage(load_results({finished.folder.path / place.path()}).front()))
      continue;
    outcomes[index] = run->summary.overall.figures;
  }
  if (finished.signal) outcomes.resize(begun);
  return outcomes;
}

int exit_code_as_aiperf(const FinishedExperiment& finished, const SeriesOutcomes& outcomes) {
  if (finished.signal) return exit_code_after(*finished.signal);
  // Two runs are enough for an aggregate.
  return std::ranges::count_if(outcomes, &std::optional<Figures>::has_value) >= 2 ? exit_valid
                                                                                  : exit_invalid;
}

}  // namespace replay
