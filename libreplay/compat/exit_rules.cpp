#include "compat/exit_rules.hpp"

#include <csignal>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "results/summary.hpp"

namespace replay {

int exit_code_as_aiperf(const FinishedRun& finished, const Result* result) {
  if (finished.signal)
    return *finished.signal == SIGINT ? exit_valid : exit_code_of_signal(*finished.signal);
  if (result == nullptr || finished.end.reason != RunEnd::Reason::finished) return exit_invalid;
  const auto submission = judge_submission(result->run, result->summary);
  if (submission && submission->coverage_fails) {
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

}  // namespace replay
