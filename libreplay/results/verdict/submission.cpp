#include "results/verdict/submission.hpp"

#include <algorithm>

namespace replay {

std::optional<Submission> judge_submission(const RunData& run, const Summary& summary) {
  if (!run.info.aiperf.scenario) return std::nullopt;
  Submission submission;
  // `replay run`'s own flags can break a rule after the scenario has been checked.
  const BodyOptions& body = run.info.load.body;
  if (run.info.aiperf.is_overridden || !body.stream || !body.ignore_eos)
    submission.invalid_reasons.emplace_back("unsafe_override");
  uint64_t overflows = 0;
  for (const ErrorGroup& group : summary.errors) {
    if (group.example.cause == Cause::context_overflow) overflows += group.count;
  }
  if (overflows * 100 > summary.rows.succeeded + summary.rows.failed)
    submission.invalid_reasons.emplace_back("context_overflow_rate_exceeded");
  if (summary.verdict.partial) submission.invalid_reasons.emplace_back("run_cancelled");
  submission.coverage_applies = !summary.verdict.partial && run.info.load.pacing.duration >= 900s;
  submission.coverage_fails =
      submission.coverage_applies &&
      std::max(summary.coverage.ttft, summary.coverage.itl) < aiperf_min_coverage;
  if (submission.coverage_fails)
    submission.invalid_reasons.emplace_back("insufficient_profile_metric_coverage");
  return submission;
}

}  // namespace replay
