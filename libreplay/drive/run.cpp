#include "drive/run.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "base/system.hpp"
#include "drive/live/dispatcher.hpp"
#include "drive/progress.hpp"
#include "drive/run_writer.hpp"
#include "drive/simulated/simulate.hpp"
#include "drive/stop_rules.hpp"
#include "drive/wait.hpp"
#include "drive/warmup.hpp"
#include "http/arrival.hpp"
#include "scrape/scraper.hpp"

namespace replay {
namespace {

/// The parts of a run in progress.
struct Replay {
  const RunInfo& info;
  Scheduler& scheduler;
  Dispatcher& dispatcher;
  const Recorder& recorder;
  const StopRules& rules;
  Anchor anchor;

  [[nodiscard]] Nanos elapsed() const { return Clock::now() - anchor.steady; }
};

void check_start(const RunSpec& spec) {
  if (!spec.start_at || *spec.start_at > unix_now()) return;
  fail(
      "--start-at: that was {} ago; give a time by which every shard has started and checked its "
      "server",
      format_duration(unix_now() - *spec.start_at));
}

void await_drain(Servers& servers, Nanos patience, bool force) {
  const ServerState state = wait_until_idle(servers, patience);
  if (state == ServerState::no_gauge)
    log::notice(
        "the server has no gauge of its requests, so only the probe shows that it has drained; "
        "`replay sweep --cooldown TIME` adds a wait");
  if (state != ServerState::busy || force || deferred_signal()) return;
  fail(
      "the server still has requests after the --grace-period of {}; stop its other traffic, or "
      "pass --force",
      format_duration(patience));
}

/// Writes run.json with a start a moment ahead. If the disk is so slow that the moment has passed,
/// it writes it again with a longer one, so that the first rows are not late.
Anchor start_clock(RunWriter& writer, std::optional<Nanos> start_at) {
  for (Nanos lead = 3ms;;) {
    const Nanos now = unix_now();
    const Anchor anchor{Clock::now() + (start_at ? *start_at - now : lead),
                        start_at.value_or(now + lead)};
    writer.write_start(anchor.unix_time);
    const Nanos overrun = Clock::now() + 1ms - anchor.steady;
    if (overrun <= 0ns || start_at) return anchor;
    lead = 2 * (lead + overrun);
  }
}

std::optional<RunEnd> reason_to_stop(const Replay& replay) {
  using Reason = RunEnd::Reason;
  if (auto end = interruption()) return end;
  if (const auto error = replay.recorder.error()) {
    return RunEnd{.reason = Reason::write_failed, .detail = *error};
  }
  static const uint64_t longest_backlog = std::min(memory_limit() / 8, 1024 * limits::mebibyte);
  if (replay.recorder.backlog_bytes() > longest_backlog) {
    return RunEnd{
        .reason = Reason::write_failed,
        .detail = fmt::format("stopped early: over {} MiB of records were waiting to be "
                              "written; choose an --out on a faster disk, or a lighter load",
                              longest_backlog / limits::mebibyte)};
  }
  if (const auto why = replay.rules.reason(replay.scheduler.has_sent_all())) {
    return RunEnd{.reason = Reason::stopped_early, .detail = *why};
  }
  return std::nullopt;
}

/// When the last request of all shards is due, where that is known ahead.
std::optional<Nanos> end_of_schedule(const RunInfo& info) {
  return info.plan.whole.times_known ? info.plan.whole.last_due : info.load.pacing.duration;
}

Progress progress_of(const Replay& replay) {
  const Tally& tally = replay.dispatcher.tally();
  const uint64_t done = tally.succeeded + tally.failed + tally.cancelled;
  Progress progress{.elapsed = replay.elapsed(),
                    .last_due = end_of_schedule(replay.info),
                    .done = done,
                    .in_flight = replay.scheduler.sent() - done,
                    .waiting = replay.scheduler.waiting(),
                    .errors = tally.failed,
                    .ttft_ms = replay.recorder.recent_ttft()};
  if (!replay.info.load.pacing.is_endless()) progress.total = replay.info.plan.selected.rows;
  return progress;
}

/// Shows progress, and stops the run if there is a reason to, until its last request has ended.
RunEnd watch(const Replay& replay) {
  ProgressLine line;
  std::optional<RunEnd> stop = reason_to_stop(replay);
  try {
    while (!replay.dispatcher.wait(50ms)) {
      if (!stop) stop = reason_to_stop(replay);
      if (stop) replay.scheduler.stop();
      if (line.is_due(replay.elapsed())) line.show(progress_of(replay));
    }
  } catch (const std::exception& error) {
    stop = {.reason = RunEnd::Reason::stopped_early,
            .detail = fmt::format("stopped early: the client failed ({})", error.what())};
  }
  if (const auto why = replay.rules.reason(true); why && !stop)
    stop = {.reason = RunEnd::Reason::stopped_early, .detail = *why};
  RunEnd end = stop.value_or(RunEnd());
  end.time = replay.anchor.unix_time + std::max(replay.elapsed(), 0ns);
  return end;
}

/// Plays the measured requests against the servers.
RunEnd drive(const PreparedRun& run, const Servers& servers, const RunSpec& spec,
             Scheduler& scheduler, RunWriter& writer) {
  const RunInfo& info = run.info;
  StopRules rules(info, spec.stops_on_miss);
  const auto prompter = make_prompter(run);
  Job job = job_for(run, servers, scheduler, *prompter);
  job.on_start = [&](const Dispatch& dispatch) { writer.started(dispatch); };
  job.deliver = [&](Record record) {
    rules.count(record);
    writer.add(std::move(record));
  };
  // Connections opened ahead may take every descriptor, and run.json needs one.
  std::optional<File> reserve = File::open("/dev/null");
  Dispatcher dispatcher(job);
  reserve.reset();
  const Anchor anchor = start_clock(writer, spec.start_at);
  if (deferred_signal()) scheduler.stop();
  dispatcher.start(anchor);
  return watch({info, scheduler, dispatcher, writer.recorder(), rules, anchor});
}

/// Counts of the warm-up that come after the baseline would be taken for the run's.
/// Returns an end if the run cannot go on.
std::optional<RunEnd> warm_up_and_settle(const PreparedRun& run, Servers& servers,
                                         const RunSpec& spec, Lanes* lanes, RunWriter& writer) {
  const std::vector<Snapshot> before = take_snapshots(servers);
  if (lanes == nullptr) {
    warm_up(run, servers, [&](Record record) { writer.add(std::move(record)); });
  } else {
    auto failure = warm_up_lanes(run, servers, *lanes, writer);
    if (auto end = interruption()) return end;
    if (!failure && spec.start_at && *spec.start_at <= unix_now())
      failure = fmt::format("the warm-up ended {} after --start-at; give a later one",
                            format_duration(unix_now() - *spec.start_at));
    if (failure) return RunEnd{.reason = RunEnd::Reason::stopped_early, .detail = *failure};
  }
  Nanos patience = longest_counter_wait;
  if (spec.start_at) patience = std::min(patience, *spec.start_at - 2s - unix_now());
  wait_for_counters(servers, before, writer.recorder().output_tokens(), patience);
  return std::nullopt;
}

/// The last scrape must come after the other shards' requests too.
void await_other_shards(const RunInfo& info, Nanos start, Servers& servers,
                        const std::vector<Snapshot>& baselines) {
  const Selection& whole = info.plan.whole;
  const Nanos last_due = whole.cut ? end_of_schedule(info).value_or(0ns) : whole.last_due;
  const auto tokens = static_cast<double>(whole.output_tokens.value_or(UINT64_MAX));
  wait_until_unix_time(start + last_due + 100ms);
  wait_until_idle(servers, info.load.pacing.grace_period, [&](const std::vector<Snapshot>& now) {
    return output_between(baselines, now) >= tokens;
  });
  wait_for_counters(servers, baselines, tokens);
}

}  // namespace

FinishedRun run_trace(const RunSpec& spec, const Announce& announce) {
  if (spec.backend == Backend::simulation) return simulate_trace(spec, announce);
  raise_descriptor_limit();
  check_start(spec);
  check_output(spec.output);
  PreparedRun run = prepare_run(spec);
  Servers servers = connect_servers(spec, run);
  const RunInfo& info = run.info;
  const auto lanes =
      info.load.pacing.lanes
          ? std::make_unique<Lanes>(run.loaded.trace, info.load.pacing, info.plan.shard)
          : nullptr;
  HitTracker hits(run.loaded.trace, info.load.pacing, info.server.cache, info.plan.shard,
                  info.load.body.shares_system_prompt);
  check_start(spec);
  if (spec.awaits_idle_server) await_drain(servers, info.load.pacing.grace_period, spec.force);

  defer_first_signal();
  FinishedRun finished{.folder = make_run_folder(spec.output, info.load.trace.name)};
  announce(run, spec, finished.folder.path);
  RunWriter writer(finished.folder.path, info, hits, servers.secrets);
  // A run that is killed while it waits or warms up still leaves a folder that opens.
  const bool warms_up = info.load.warmup.is_wanted() || lanes;
  if (warms_up || spec.start_at) start_clock(writer, spec.start_at);
  auto early_end =
      warms_up ? warm_up_and_settle(run, servers, spec, lanes.get(), writer) : std::nullopt;
  if (early_end) {
    early_end->time = unix_now();
    if (!spec.start_at) writer.write_start(early_end->time);
    finished.signal = deferred_signal();
    finished.end = writer.finish(*early_end, {});
    return finished;
  }
  Scheduler scheduler(run.loaded.trace, info.load.pacing,
                      {.shard = info.plan.shard,
                       .threads = info.threads,
                       .hears_tokens = info.load.body.stream,
                       .lanes = lanes.get()});
  const double warmup_tokens = writer.recorder().output_tokens();
  if (spec.start_at) wait_until_unix_time(*spec.start_at - 1s);

  Scraper scraper(servers.endpoints, info.server.metrics.interval, servers.secrets,
                  finished.folder.path);
  const RunEnd end = drive(run, servers, spec, scheduler, writer);
  if (end.reason == RunEnd::Reason::interrupted) finished.signal = deferred_signal();
  finished.end = writer.finish(end, scheduler.accounts());
  const bool reached_end = finished.end.reason == RunEnd::Reason::finished;
  if (info.plan.shard.count > 1 && !servers.endpoints.empty() && reached_end) {
    await_other_shards(info, spec.start_at.value_or(0ns), servers, scraper.baselines());
  } else {
    wait_for_counters(servers, scraper.baselines(),
                      writer.recorder().output_tokens() - warmup_tokens);
  }
  scraper.finish(reached_end);
  log_if_stamps_are_missing();
  return finished;
}

Results results_of(FinishedRun& run) {
  Results results;
  results.emplace_back(load_run(run.folder.path, run.end, std::exchange(run.records, {})));
  return results;
}

}  // namespace replay
