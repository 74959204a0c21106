#include "drive/stop_rules.hpp"

#include <algorithm>
#include <csignal>

#include <fmt/format.h>

#include "base/signals.hpp"
#include "results/goodput.hpp"

namespace replay {

StopRules::StopRules(const RunInfo& info, bool watch_objectives) : info_(info) {
  for (const Slo& slo : info.rules.slos) {
    // A closed loop cannot overload a server, and its curve needs the points that miss too.
    if (!watch_objectives || !slo.rank || info.load.pacing.is_closed_loop()) continue;
    // One more than the percentile leaves, as it lies between two rows.
    budgets_.push_back({slo, 1 + (static_cast<double>(rows_under(slo, info.plan.selected)) *
                                  (1 - (*slo.rank / 100)))});
  }
}

void StopRules::count(const Record& record) {
  if (record.outcome() == Outcome::cancelled) return;
  if (record.overflowed() && info_.sets_overflows_apart()) return;
  const std::scoped_lock lock(mutex_);
  if (reason_) return;
  ++ended_;
  if (record.failure) failed_.add(record.input_length, record.output_length);
  reason_ = judge_errors();
  for (Budget& budget : budgets_) {
    if (!server_missed(budget.slo, record) || --budget.misses_left >= 0) continue;
    reason_ = fmt::format(
        "stopped early: over {}% of the requests had already {}missed the objective ({} {})",
        format_plain(100 - budget.slo.rank.value_or(0)), failed_.rows > 0 ? "failed or " : "",
        budget.slo.subject(), budget.slo.bound());
  }
}

std::optional<std::string> StopRules::judge_errors() const {
  if (failed_.rows == 0) return std::nullopt;
  if (info_.aiperf.in_force) {
    const double limit = info_.aiperf.failed_request_threshold.value_or(1);
    if (ended_ < std::max(info_.load.pacing.slots(), 10U) ||
        static_cast<double>(failed_.rows) / static_cast<double>(ended_) <= limit)
      return std::nullopt;
    return fmt::format(
        "stopped early: {} of the first {} requests failed, over the threshold of {}", failed_.rows,
        ended_, format_percent(limit));
  }
  // An endless loop may yet send enough rows to outweigh any number of failures.
  if (!info_.load.pacing.is_endless() &&
      failed_.share_of(info_.plan.whole) > info_.rules.max_error_rate) {
    return fmt::format("stopped early: with {}, error_rate could no longer pass",
                       count_of(failed_.rows, "failure"));
  }
  return std::nullopt;
}

std::optional<std::string> StopRules::reason(bool sent_all) const {
  const std::scoped_lock lock(mutex_);
  if (info_.aiperf.in_force) return reason_;
  if (sent_all) return std::nullopt;
  if (!reason_ && failed_.rows >= 100 && failed_.rows == ended_)
    return "stopped early: 100 failures and no success";
  return reason_;
}

std::optional<RunEnd> interruption() {
  const auto number = deferred_signal();
  if (!number) return std::nullopt;
  const char* name = *number == SIGINT ? "SIGINT" : (*number == SIGHUP ? "SIGHUP" : "SIGTERM");
  return RunEnd{.reason = RunEnd::Reason::interrupted,
                .detail = fmt::format("interrupted by {}", name)};
}

}  // namespace replay
