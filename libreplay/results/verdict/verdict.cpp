#include "results/verdict/verdict.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.hpp"
#include "http/message.hpp"
#include "results/figures.hpp"
#include "results/verdict/stalls.hpp"
#include "results/verdict/warnings.hpp"
#include "results/verdict/workload.hpp"

namespace replay {
namespace {

/// For both coverage and stall.
std::optional<std::string> why_silence_is_not_judged(const RunData& run) {
  if (!run.unjudged.silence.empty()) return "not judged: " + run.unjudged.silence;
  if (run.info.plan.shard.count > 1) return "judged when the shards are merged";
  if (run.info.rules.min_coverage == 0) return "not judged: --min-coverage 0 turns it off";
  return std::nullopt;
}

/// A lull before the duration excuses the server. But where it sets the pace, a lull may be of its
/// own making, so the schedule lasts for as long as a request waited in vain.
Nanos last_signal_owed(const RunData& run) {
  Selection selected = run.selected;
  if (!run.info.plan.selected.times_known) {
    if (!run.end) selected.last_due = selected.duration;  // What was in flight is unknown.
    // A closed loop that is told to wait sends nothing more, but is owed replies all the same.
    if (const Record* last = run.records.empty() ? nullptr : run.records.back();
        last != nullptr && last->failure && may_ask_to_wait(last->failure->code.value_or(0)) &&
        run.info.load.pacing.is_endless())
      selected.last_due = selected.duration;
    for (const Span& wait : run.dead_waits)
      selected.last_due = std::max(selected.last_due, wait.to - run.info.start);
  }
  return coverage_threshold(selected, run.info.rules);
}

Check check_coverage(const RunData& run) {
  const RunInfo& info = run.info;
  if (const auto why = why_silence_is_not_judged(run))
    return {.id = CheckId::coverage, .detail = *why};
  const Nanos duration = run.selected.duration;
  const Nanos threshold = last_signal_owed(run);
  const auto share = [&](Nanos time) {
    return std::clamp(ratio(to_seconds(time), to_seconds(duration)).value_or(1), 0.0, 1.0);
  };
  const bool shortened = threshold < scaled(duration, info.rules.min_coverage);
  Check check{.id = CheckId::coverage,
              .passed = false,
              .observed = 0,
              .limit = shortened ? share(threshold) : info.rules.min_coverage,
              .detail = "the server sent no token and no reply",
              .remedy = "see the errors below, and the server's log"};
  if (info.load.pacing.lanes && run.selected.rows == 0) {
    check.detail = "no request was measured";
    check.remedy = run.end && run.end->reason == RunEnd::Reason::finished
                       ? "the warm-up used up every turn; give a --duration, or warm up less"
                       : "the run did not get past its warm-up";
  }
  if (run.signals.empty()) return check;
  Nanos last = std::ranges::max(run.signals, {}, &Span::to).to - info.start;
  // One failure at the end does not show that the server had gone, and `error_rate` counts it.
  if (is_stray_failure(run, run.records.size() - 1))
    last = std::max(last, run.records.back()->start - info.start);
  check.passed = last >= threshold;
  check.observed = share(last);
  check.detail = fmt::format("the server answered through {} of the {} (at least {} is required)",
                             format_percent(share(last)), format_duration(duration),
                             format_percent(check.limit.value_or(0)));
  if (!run.selected.cut && run.selected.last_due < threshold) {
    check.remedy =
        fmt::format("the trace itself ends at {}; shorten or leave out --duration{}",
                    format_duration(run.selected.last_due),
                    info.load.pacing.timing == Timing::timestamps ? "" : ", or add --loop");
  }
  return check;
}

Check check_stall(const RunData& run, const std::vector<Span>& stalls) {
  const RunInfo& info = run.info;
  if (const auto why = why_silence_is_not_judged(run))
    return {.id = CheckId::stall, .detail = *why};
  if (!info.load.body.stream)
    return {.id = CheckId::stall, .detail = "not judged without streaming"};
  Nanos total{};
  for (const Span& stall : stalls) total += stall.length();
  const Nanos limit = scaled(run.selected.duration, 1 - info.rules.min_coverage);
  const std::string over = format_duration(info.rules.stall);
  return {.id = CheckId::stall,
          .passed = total <= limit,
          .observed = to_seconds(total),
          .limit = to_seconds(limit),
          .detail = stalls.empty()
                        ? fmt::format("the server was never silent for over {}", over)
                        : fmt::format("silences of over {} add up to {} (the limit is {})", over,
                                      format_duration(total), format_duration(limit)),
          .remedy = "see the server's log at the times in the warnings"};
}

std::string remedy_for_unsent(const Pacing& pacing) {
  if (!pacing.duration)
    return "most waited behind requests that hung; see the server's log, or raise --grace-period";
  return pacing.concurrency ? "most were still waiting for --concurrency or for an earlier turn "
                              "when --duration ended; raise --concurrency or lower the load"
                            : "most were still waiting for an earlier turn when --duration ended; "
                              "lower --speed, or add capacity";
}

Check check_error_rate(const RunData& run, const RowCounts& rows) {
  if (!run.unjudged.errors.empty())
    return {.id = CheckId::error_rate, .detail = "not judged: " + run.unjudged.errors};
  Selection selected = run.selected;
  Losses served;
  uint64_t recorded_output = 0;
  for (const Record* record : run.records) {
    recorded_output += record->output_length;
    if (!record->failure) served.add(record->input_length, record->output_length);
  }
  // Where some rows have no limit, those that do are weighed among themselves.
  const uint64_t output = selected.output_tokens.value_or(recorded_output);
  selected.output_tokens = output;
  const Losses lost{rows.selected - rows.succeeded,
                    selected.input_tokens - std::min(served.input_tokens, selected.input_tokens),
                    output - std::min(served.output_tokens, output)};
  const double share = lost.share_of(selected);
  const double limit = run.info.rules.max_error_rate;
  Check check{.id = CheckId::error_rate,
              .passed = share <= limit,
              .observed = share,
              .limit = limit,
              .detail = rows.selected > 0 ? "every request succeeded" : "no row was due",
              .remedy = "see the errors below for why"};
  if (lost.rows == 0) return check;
  check.detail = fmt::format("{} did not succeed: {} (the limit is {})", count_of(lost.rows, "row"),
                             lost.describe(selected), format_percent(limit));
  if (!run.end || run.end->reason != RunEnd::Reason::finished) {
    if (rows.failed < lost.rows - rows.failed)
      check.remedy = "the run was cut short before most of them had ended";
  } else if (2 * run.end->skipped > lost.rows) {
    check.remedy = "most follow a context overflow, which ends its stream; see the warning";
  } else if (rows.unsent > std::max(rows.failed, rows.cancelled)) {
    check.remedy = remedy_for_unsent(run.info.load.pacing);
  } else if (rows.cancelled > rows.failed) {
    check.remedy = "most were still in flight at the end; raise --grace-period or lower the load";
  }
  return check;
}

Check check_lateness(const RunData& run) {
  if (!run.unjudged.lateness.empty())
    return {.id = CheckId::lateness, .detail = "not judged: " + run.unjudged.lateness};
  const double limit = to_ms(run.info.rules.max_lateness);
  const auto lateness = distribution_of(values_of(run.records, Metric::lateness));
  if (!lateness)
    return {.id = CheckId::lateness, .limit = limit, .detail = "no request was recorded"};
  const double p99 = lateness->percentile(99);
  return {.id = CheckId::lateness,
          .passed = p99 <= limit,
          .observed = p99,
          .limit = limit,
          .detail = fmt::format("99% of requests were sent within {} of schedule (the limit is {})",
                                format_duration(from_ms(p99)), format_duration(from_ms(limit))),
          .remedy =
              "the client fell behind; give it an idle core or more --threads, or lower the load"};
}

Check check_complete(const RunData& run, const RowCounts& rows) {
  if (!run.unjudged.completion.empty())
    return {.id = CheckId::complete, .detail = "not judged: " + run.unjudged.completion};
  Check check{.id = CheckId::complete, .passed = false, .observed = 0, .limit = 1};
  if (const auto& shard = run.newer_shard) {
    check.detail = fmt::format("this merge is stale: {} has been run again since",
                               printable(shard->filename().string()));
    check.remedy = "merge the shards again, with --overwrite";
    return check;
  }
  if (!run.end) {
    check.detail = "the run was killed, or is still going";
  } else if (run.end->reason != RunEnd::Reason::finished) {
    check.detail = run.end->detail;
  } else if (rows.unknown > 0) {
    check.detail = fmt::format("the folder lacks {}", count_of(rows.unknown, "record"));
  } else {
    return {
        .id = CheckId::complete, .observed = 1, .limit = 1, .detail = "the run reached its end"};
  }
  check.remedy = "the figures cover only what was recorded";
  return check;
}

/// Only there when it fails. A few such failures would pass for the server's under `error_rate`.
std::optional<Check> check_client(const RunData& run) {
  const auto count = std::ranges::count_if(run.records, [](const Record* record) {
    return record->failure && record->failure->cause == Cause::client_resources;
  });
  if (count == 0) return std::nullopt;
  return Check{.id = CheckId::client,
               .passed = false,
               .observed = count,
               .limit = 0,
               .detail = fmt::format(
                   "{} failed because the client ran out of file descriptors, ports or memory",
                   count_of(static_cast<uint64_t>(count), "request")),
               .remedy = "the server is not at fault; raise `ulimit -n`, or set --concurrency"};
}

std::string describe_slo(const SloResult& result) {
  const Slo& slo = result.slo;
  if (result.is_unknown)
    return fmt::format("{} is unknown, so it cannot be shown to be {}", slo.subject(), slo.bound());
  if (!result.observed) return slo.subject() + " was not measured";
  if (std::isinf(*result.observed))
    return fmt::format("{} falls on rows that did not succeed ({})", slo.subject(), slo.bound());
  if (result.holds())
    return fmt::format("{} is {} ms ({})", slo.subject(), format_number(*result.observed),
                       slo.bound());
  return fmt::format("{} is {} ms, over the limit of {} ms", slo.subject(),
                     format_number(*result.observed), format_number(slo.limit));
}

/// One check for all objectives with a percentile. Its figures are those of the tightest.
std::optional<Check> check_objectives(std::vector<SloResult> results) {
  std::erase_if(results, [](const SloResult& result) { return !result.slo.rank; });
  if (results.empty()) return std::nullopt;
  const SloResult worst = std::ranges::max(results, {}, [](const SloResult& result) {
    return std::pair(!result.holds(), result.observed.value_or(-1) / result.slo.limit);
  });
  std::vector<std::string> details;
  for (const SloResult& result : results) {
    if (result.holds() == worst.holds()) details.push_back(describe_slo(result));
  }
  return Check{
      .id = CheckId::slo,
      .passed = worst.holds(),
      .observed = worst.observed,
      .limit = worst.slo.limit,
      .detail = join(details, "; "),
      .remedy =
          worst.is_unknown
              ? "see the warning for why the tokens could not be timed"
              : "the rows that missed it did not succeed or were sent late; see the other checks"};
}

std::optional<double> lost_share(uint64_t lost, uint64_t whole) {
  return ratio(static_cast<double>(lost), static_cast<double>(whole));
}

}  // namespace

RowCounts count_rows(const RunData& run) {
  const auto count = [&](Outcome outcome) {
    return static_cast<uint64_t>(std::ranges::count(run.records, outcome, &Record::outcome));
  };
  RowCounts rows{.selected = run.selected.rows,
                 .succeeded = count(Outcome::succeeded),
                 .failed = count(Outcome::failed),
                 .cancelled = count(Outcome::cancelled)};
  const uint64_t unrecorded = rows.selected - run.records.size();
  if (run.end) {
    rows.unsent = std::min(unrecorded, rows.selected - std::min(run.end->started, rows.selected));
  }
  rows.unknown = unrecorded - rows.unsent;
  return rows;
}

bool Verdict::is_sound() const {
  return std::ranges::all_of(
      checks, [](const Check& check) { return check.passed || check.id == CheckId::slo; });
}

bool Verdict::is_valid() const { return std::ranges::all_of(checks, &Check::passed); }

Verdict judge(const RunData& run, const RowCounts& rows, const Delivery& delivery,
              const std::vector<SloResult>& slos) {
  const std::vector<Span> stalls = run.info.load.body.stream && run.info.plan.shard.count == 1
                                       ? find_stalls(run)
                                       : std::vector<Span>();
  const Check complete = check_complete(run, rows);
  Verdict verdict{.checks = {check_coverage(run), check_stall(run, stalls),
                             check_error_rate(run, rows), check_lateness(run), complete},
                  .warnings = warnings_about(run, rows, delivery, stalls),
                  .partial = !complete.passed && !run.newer_shard,
                  .wrong_work = check_workload(run)};
  if (const auto slo = check_objectives(slos)) verdict.checks.push_back(*slo);
  if (const auto client = check_client(run)) verdict.checks.push_back(*client);
  if (const auto& work = verdict.wrong_work; work && run.info.aiperf.in_force) {
    verdict.warnings.insert(verdict.warnings.begin(),
                            fmt::format("workload: {}; {}", work->detail, work->remedy));
  } else if (work) {
    verdict.checks.push_back(*work);
  }
  return verdict;
}

Nanos coverage_threshold(const Selection& selected, const Rules& rules) {
  const Nanos share = scaled(selected.duration, rules.min_coverage);
  return selected.cut ? std::min(share, selected.last_due) : share;
}

double Losses::share_of(const Selection& selected) const {
  return std::max({lost_share(rows, selected.rows).value_or(0),
                   lost_share(input_tokens, selected.input_tokens).value_or(0),
                   lost_share(output_tokens, selected.output_tokens.value_or(0)).value_or(0)});
}

std::string Losses::describe(const Selection& selected) const {
  std::string text = format_share(lost_share(rows, selected.rows)) + " of the rows";
  const auto input = lost_share(input_tokens, selected.input_tokens);
  const auto output = lost_share(output_tokens, selected.output_tokens.value_or(0));
  if (input)
    text += fmt::format("{} {} of the prompt tokens", output ? "," : " and", format_share(input));
  if (output) text += fmt::format(" and {} of the output tokens", format_share(output));
  return text;
}

}  // namespace replay
