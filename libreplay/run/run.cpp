#include "run/run.hpp"

#include <algorithm>
#include <csignal>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "base/system.hpp"
#include "cache/prefix_cache.hpp"
#include "dispatch/dispatcher.hpp"
#include "dispatch/schedule.hpp"
#include "record/recorder.hpp"
#include "run/plan.hpp"
#include "run/progress.hpp"
#include "run/stop_rules.hpp"
#include "run/wait.hpp"
#include "run/warmup.hpp"
#include "scrape/scraper.hpp"

namespace replay {
namespace {

/// The parts of a run in progress.
struct Replay {
  const RunInfo& info;
  Dispatcher& dispatcher;
  const Recorder& recorder;
  const StopRules& rules;
  Anchor anchor;

  [[nodiscard]] Nanos elapsed() const { return Clock::now() - anchor.steady; }
};

void await_drain(Plan& plan, bool force) {
  const Nanos patience = plan.info.pacing.grace_period;
  const auto idle = wait_until_idle(plan, patience);
  if (!idle)
    log::notice(
        "the server has no gauge of its requests, so only the probe shows that it has drained; see "
        "--cooldown");
  if (idle != false || force || deferred_signal()) return;
  fail(
      "the server still has requests after the --grace-period of {}; stop its other traffic, or "
      "pass --force",
      format_duration(patience));
}

void announce(const Plan& plan, const RunOptions& options, const fs::path& folder) {
  log::info(describe(plan, folder));
  if (options.start_at)
    log::info(
        fmt::format("The first row is due in {}", format_duration(*options.start_at - unix_now())));
  for (const std::string& notice : plan.loaded.findings.notices) log::notice(notice);
  if (options.seed) {
    log::notice("--seed is pinned: a server that has seen it before may have these prompts cached");
  }
  for (const std::string& warning : plan.info.warnings) log::warning(warning);
}

/// Writes run.json with a start a moment ahead. If the disk is so slow that the moment has passed,
/// it writes it again with a longer one, so that the first rows are not late.
Anchor write_start(RunInfo info, const Secrets& secrets, const fs::path& folder,
                   std::optional<Nanos> start_at) {
  for (ExtraField& field : info.body.extra) field.json = secrets.redact(field.json);
  info.command = secrets.redact(info.command, 8);
  for (Nanos lead = 3ms;;) {
    const Nanos now = unix_now();
    const Anchor anchor{Clock::now() + (start_at ? *start_at - now : lead),
                        start_at.value_or(now + lead)};
    info.start = anchor.unix_time;
    replace_file(folder / run_file::info, to_json(info));
    const Nanos overrun = Clock::now() + 1ms - anchor.steady;
    if (overrun <= 0ns || start_at) return anchor;
    lead = 2 * (lead + overrun);
  }
}

std::optional<RunEnd> reason_to_stop(const Replay& replay) {
  using Reason = RunEnd::Reason;
  if (const auto number = deferred_signal()) {
    const char* name = *number == SIGINT ? "SIGINT" : (*number == SIGHUP ? "SIGHUP" : "SIGTERM");
    return RunEnd{.reason = Reason::interrupted, .detail = fmt::format("interrupted by {}", name)};
  }
  if (const auto error = replay.recorder.error()) {
    return RunEnd{.reason = Reason::write_failed, .detail = *error};
  }
  if (const auto why = replay.rules.reason(replay.dispatcher.tally().started)) {
    return RunEnd{.reason = Reason::stopped_early, .detail = *why};
  }
  return std::nullopt;
}

Progress progress_of(const Replay& replay) {
  const Tally& tally = replay.dispatcher.tally();
  const uint64_t done = tally.succeeded + tally.failed + tally.cancelled;
  return {.elapsed = replay.elapsed(),
          .last_due = replay.info.pacing.closed_loop ? replay.info.pacing.duration
                                                     : replay.info.selected.last_due,
          .total = replay.info.selected.rows,
          .done = done,
          .in_flight = tally.started - done,
          .waiting = replay.dispatcher.waiting(),
          .errors = tally.failed,
          .ttft_ms = replay.recorder.recent_ttft()};
}

/// Shows progress, and stops the run if there is a reason to, until its last request has ended.
RunEnd watch(const Replay& replay) {
  ProgressLine line;
  std::optional<RunEnd> stop = reason_to_stop(replay);
  try {
    while (!replay.dispatcher.wait(50ms)) {
      if (!stop) stop = reason_to_stop(replay);
      if (stop) replay.dispatcher.stop();
      if (line.is_due(replay.elapsed())) line.show(progress_of(replay));
    }
  } catch (const std::exception& error) {
    stop = {.reason = RunEnd::Reason::stopped_early,
            .detail = fmt::format("stopped early: the client failed ({})", error.what())};
  }
  if (const auto why = replay.rules.reason(replay.info.selected.rows); why && !stop)
    stop = {.reason = RunEnd::Reason::stopped_early, .detail = *why};
  RunEnd end = stop.value_or(RunEnd());
  end.time = replay.anchor.unix_time + std::max(replay.elapsed(), 0ns);
  end.started = replay.dispatcher.tally().started;
  return end;
}

}  // namespace

FinishedRun run_trace(const RunOptions& options) {
  raise_descriptor_limit();
  Plan plan = make_plan(options);
  RunInfo& info = plan.info;
  const BlockTrace blocks = chain_blocks(plan.loaded.trace, info.whole.rows);
  const Trace& trace = plan.loaded.trace;
  if (std::ranges::none_of(trace.rows, [&](const Row& row) { return trace.is_literal(row); })) {
    info.capacity_curve = LruCurve(blocks).at(round_capacities(blocks));
  }
  const std::vector<uint32_t> first_turns = first_turns_of(trace, info.whole.rows, info.shard);
  const Simulation predicted =
      info.cache.tiers.empty() ? Simulation() : simulate(blocks, info.cache);

  if (options.is_sweep_point) await_drain(plan, options.force);
  defer_first_signal();
  FinishedRun run{.folder = make_run_folder(options.output, info.trace.name)};
  announce(plan, options, run.folder);
  Recorder recorder(File::create(run.folder / run_file::records), info.id);
  if (info.warmup.requests || info.warmup.duration || options.start_at)
    write_start(info, plan.secrets, run.folder, options.start_at);
  warm_up(plan, [&](Record record) { recorder.add(std::move(record)); });
  if (options.start_at) wait_until_unix_time(*options.start_at - 1s);
  Scraper scraper(plan.endpoints, info.metrics.interval, plan.secrets, run.folder);
  {
    StopRules rules(info, options.is_sweep_point);
    const auto deliver = [&](Record record) {
      rules.count(record);
      recorder.add(std::move(record));
    };
    const Job job{trace,        info,         first_turns, blocks,           predicted.hits,
                  plan.targets, plan.secrets, deliver,     plan.corpus.get()};
    // Connections opened ahead may take every descriptor, and run.json needs one.
    std::optional<File> reserve = File::open("/dev/null");
    Dispatcher dispatcher(job);
    reserve.reset();
    const Anchor anchor = write_start(info, plan.secrets, run.folder, options.start_at);
    if (deferred_signal()) dispatcher.stop();
    dispatcher.start(anchor);
    run.end = watch({info, dispatcher, recorder, rules, anchor});
  }
  recorder.finish();

  if (run.end.reason == RunEnd::Reason::interrupted) run.signal = deferred_signal();
  if (const auto error = recorder.error()) {
    run.end.reason = RunEnd::Reason::write_failed;
    run.end.detail = "stopped, as records were being lost: " + *error;
  }
  try {
    replace_file(run.folder / run_file::end, to_json(run.end));
  } catch (const Error& error) {
    log::error(error.what());
  }
  if (info.shard.count > 1 && !plan.endpoints.empty() &&
      run.end.reason == RunEnd::Reason::finished) {
    // The last scrape must come after the other shards' requests too.
    wait_until_unix_time(options.start_at.value_or(0ns) + info.whole.last_due + 100ms);
    wait_until_idle(plan, info.pacing.grace_period);
  }
  scraper.finish(run.end.reason == RunEnd::Reason::finished);
  return run;
}

Results results_of(const FinishedRun& run) {
  RunData data = load_run(run.folder);
  data.end = run.end;
  Results results;
  results.emplace_back(std::move(data));
  return results;
}

}  // namespace replay
