#include "drive/warmup.hpp"

#include <algorithm>
#include <limits>
#include <mutex>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "drive/live/dispatcher.hpp"
#include "record/hit_tracker.hpp"

namespace replay {
namespace {

Pacing warmup_pacing(const Load& load) {
  constexpr uint32_t usual_concurrency = 8;
  const Warmup& warmup = load.warmup;
  return {.timing = Timing::closed_loop,
          .duration = warmup.duration,
          .speed = std::numeric_limits<double>::infinity(),  // It skips all delays.
          .concurrency = warmup.concurrency.value_or(
              std::min(load.pacing.concurrency.value_or(usual_concurrency), usual_concurrency)),
          .loop = true,
          .max_rows = warmup.requests,
          .grace_period = warmup.grace_period.value_or(load.pacing.grace_period),
          .timeout = load.pacing.timeout};
}

void send_warmup(const Job& job, const std::function<bool(const Tally&)>& is_hopeless) {
  Dispatcher dispatcher(job);
  const Tally& tally = dispatcher.tally();
  const auto begun = Clock::now();
  const auto succeeded = [&] {
    return fmt::format("{} of {} succeeded", format_count(tally.succeeded),
                       count_of(job.scheduler.sent(), "request"));
  };
  dispatcher.start({begun, unix_now()});
  for (Nanos next_word = 30s; !dispatcher.wait(50ms);) {
    if (deferred_signal() || is_hopeless(tally)) job.scheduler.stop();
    if (Clock::now() - begun < next_word) continue;
    log::info(fmt::format("{}  warming up: {} so far", format_clock(next_word), succeeded()));
    next_word += 30s;
  }
  const std::string outcome =
      fmt::format("The warm-up took {}: {}", format_duration(Clock::now() - begun), succeeded());
  if (tally.succeeded < job.scheduler.sent()) {
    log::warning(outcome);
  } else {
    log::info(outcome);
  }
}

}  // namespace

void warm_up(const PreparedRun& run, const Servers& servers,
             const std::function<void(Record)>& deliver) {
  const RunInfo& info = run.info;
  if (deferred_signal()) return;
  log::info("Warming up ...");
  const Trace& trace = run.loaded.trace;
  Scheduler scheduler(
      trace, warmup_pacing(info.load),
      {.threads = info.threads, .drains = true, .hears_tokens = info.load.body.stream});
  Prompter prompter(trace, info.load.body, hash_numbers({info.seed, hash_text(info.id)}),
                    run.corpus.get(), OwnText::replaced);
  HitTracker hits(trace, scheduler.pacing(), {});
  std::mutex hits_mutex;  // Nothing is measured yet, so the timed threads may wait for it.
  Job job = job_for(run, servers, scheduler, prompter);
  job.run_id = warmup_id(info.id);
  job.on_start = [&](const Dispatch& dispatch) { hits.started(dispatch); };
  job.deliver = [&](Record record) {
    record.warmup = true;
    const std::scoped_lock lock(hits_mutex);
    hits.add_hits(record);
    deliver(std::move(record));
  };
  send_warmup(job, [](const Tally& tally) { return tally.failed >= 100 && tally.succeeded == 0; });
}

Pacing lane_warmup_pacing(Pacing pacing) {
  pacing.grace_period = pacing.lanes.value_or(LaneOptions()).warmup_grace_period;
  return pacing;
}

std::optional<std::string> why_lanes_cannot_start(const Record& record) {
  if (!record.failure || record.tree->kind != StreamKind::root) return std::nullopt;
  return fmt::format(
      "stopped in the warm-up, as {} failed ({}: {}), and its lane would start with a cold cache{}",
      record.turn_name(), name_of(record.failure->cause), printable(record.failure->message, 200),
      record.overflowed() ? "; leave out such traces with --max-context-length" : "");
}

std::optional<std::string> warm_up_lanes(const PreparedRun& run, const Servers& servers,
                                         Lanes& lanes, RunWriter& writer) {
  const RunInfo& info = run.info;
  Scheduler scheduler(
      run.loaded.trace, lane_warmup_pacing(info.load.pacing),
      {.shard = info.plan.shard, .threads = info.threads, .drains = true, .lanes = &lanes});
  if (deferred_signal() || scheduler.has_sent_all()) return std::nullopt;
  log::info("Warming up the lanes ...");
  std::atomic<bool> has_failed = false;
  std::optional<std::string> failure;  // Written by the thread that sets `has_failed`.
  const auto prompter = make_prompter(run);
  Job job = job_for(run, servers, scheduler, *prompter);
  job.on_start = [&](const Dispatch& dispatch) { writer.started(dispatch); };
  job.deliver = [&](Record record) {
    auto why = why_lanes_cannot_start(record);
    if (why && !deferred_signal() && !has_failed.exchange(true)) failure = std::move(why);
    writer.add(std::move(record));
  };
  send_warmup(job, [&](const Tally& /*tally*/) { return has_failed.load(); });
  return failure;
}

}  // namespace replay
