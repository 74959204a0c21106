#include "run/warmup.hpp"

#include <algorithm>
#include <limits>
#include <mutex>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "dispatch/dispatcher.hpp"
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
  const Job job{.trace = trace,
                .scheduler = scheduler,
                .prompter = prompter,
                .body = info.load.body,
                .run_id = warmup_id(info.id),
                .targets = servers.targets,
                .secrets = servers.secrets,
                .on_start = [&](const Dispatch& dispatch) { hits.started(dispatch); },
                .deliver =
                    [&](Record record) {
                      record.warmup = true;
                      const std::scoped_lock lock(hits_mutex);
                      hits.add_hits(record);
                      deliver(std::move(record));
                    }};
  Dispatcher dispatcher(job);
  const Tally& tally = dispatcher.tally();
  const auto begun = Clock::now();
  dispatcher.start({begun, unix_now()});
  while (!dispatcher.wait(50ms)) {
    const bool is_hopeless = tally.failed >= 100 && tally.succeeded == 0;
    if (deferred_signal() || is_hopeless) scheduler.stop();
  }

  const std::string outcome =
      fmt::format("The warm-up took {}: {} of {} succeeded", format_duration(Clock::now() - begun),
                  format_count(tally.succeeded), count_of(scheduler.sent(), "request"));
  if (tally.succeeded < scheduler.sent()) {
    log::warning(outcome);
  } else {
    log::info(outcome);
  }
}

}  // namespace replay
