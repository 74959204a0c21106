#include "drive/workload.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "drive/mix.hpp"
#include "schedule/selection.hpp"
#include "trace/conversations.hpp"

namespace replay {
namespace {

using Notices = std::vector<std::string>;

void check_rate(const RunSpec& spec) {
  const Pacing& pacing = spec.pacing;
  if (pacing.rate && pacing.timing != Timing::rate)
    fail("--rate and --closed-loop each decide when a conversation begins; leave one out");
  if (pacing.rate > limits::rate)
    fail("the rate is over the limit of {} a second; lower it", format_count(limits::rate));
}

/// Synthetic rows have no times and no end, so the options must give both.
void settle_synthetic(RunSpec& spec) {
  FixedLoad& load = spec.trace.synthetic;
  Shaping& shaping = spec.trace.shaping;
  load.lengths.output = {static_cast<double>(std::exchange(shaping.default_output, {}).value_or(0)),
                         shaping.output_deviation};
  load.rounding = shaping.rounding;
  if (spec.adds_kinds()) return;  // They get both in the mix.
  Pacing& pacing = spec.pacing;
  auto count = shaping.max_rows;
  if (!count) count = pacing.max_conversations ? pacing.max_conversations : pacing.max_rows;
  if (!count && !pacing.duration)
    fail("synthetic rows have no end; give their number with --max-rows or, in a run, --duration");
  if (!load.conversations) {
    load.conversations = std::min<uint64_t>(count.value_or(limits::rows), conversations_a_lap);
    // AIPerf would make a conversation for each, so none comes again.
    if (pacing.prefixes == Prefixes::shared) pacing.prefixes = Prefixes::per_lap;
  }
  if (pacing.prefixes == Prefixes::per_lap) pacing.prefixes = Prefixes::synthetic;
  pacing.loop = true;
}

/// The timestamps decide the order, and end the run.
void settle_fixed_schedule(RunSpec& spec, LoadedTrace& loaded) {
  Notices& notices = loaded.findings.notices;
  Pacing& pacing = spec.pacing;
  Shaping& shaping = spec.trace.shaping;
  for (const char* flag : {"--loop", "--shuffle"}) {
    if (spec.has(flag))
      fail(
          "{} does not go with the trace's timestamps; add --rate R, or use `replay run "
          "--closed-loop` with --concurrency N",
          flag);
  }
  if (pacing.order != Order::trace)
    notices.emplace_back("sampling has no bearing on a fixed schedule");
  if (pacing.prefixes != Prefixes::per_conversation) pacing.prefixes = Prefixes::per_lap;
  if (!loaded.trace.has_trees() && std::exchange(shaping.max_delay, std::nullopt))
    notices.emplace_back("the cap on a trace's idle gaps has no bearing on a fixed schedule");
  if (pacing.max_rows || pacing.max_conversations) {
    pacing.max_rows = pacing.max_conversations = std::nullopt;
    notices.emplace_back(
        "as in AIPerf, a count of requests or sessions has no effect on a fixed schedule");
  }
  pacing.loop = false;
  pacing.order = Order::trace;
}

/// In a closed loop or at a rate, the scheduler takes a conversation after another.
void settle_sequence(RunSpec& spec, const LoadedTrace& loaded) {
  Pacing& pacing = spec.pacing;
  Shaping& shaping = spec.trace.shaping;
  if (pacing.is_closed_loop()) pacing.concurrency = pacing.concurrency.value_or(1);
  pacing.loop |= pacing.max_rows || pacing.max_conversations;  // It goes round to reach them.
  shaping.by_conversation = true;
  if (shaping.max_rows && (pacing.loop || pacing.order != Order::trace)) {
    // The limit counts what is sent, not the first rows of the file.
    pacing.max_rows = std::exchange(shaping.max_rows, std::nullopt);
    // In one pass, as in the trace's own order, the limit is on each copy.
    if (!pacing.loop) {
      const double rows = std::ceil(static_cast<double>(*pacing.max_rows) * shaping.copies);
      pacing.max_rows = static_cast<uint64_t>(std::min<double>(rows, limits::rows));
    }
  }
  if (pacing.loop && !pacing.duration && !pacing.max_rows && !pacing.max_conversations)
    fail("--loop would go round {} for ever; end it with --max-rows or, in a run, --duration",
         loaded.identity.name);
  if (pacing.loop && pacing.is_closed_loop() && pacing.concurrency > limits::slots)
    fail("--concurrency: a loop may have {} at most; lower it", format_count(limits::slots));
}

void check_lanes(const RunSpec& spec) {
  const Pacing& pacing = spec.pacing;
  if (spec.lanes.count == 0) return;
  const auto refuse = [](bool is_given, std::string_view flag) {
    if (is_given) fail("--lanes and {} each decide when a tree begins; leave one out", flag);
  };
  refuse(pacing.rate.has_value(), "--rate");
  refuse(pacing.timing == Timing::closed_loop, "--closed-loop");
  refuse(pacing.concurrency.has_value(), "--concurrency");
  refuse(pacing.ramp.has_value(), "--ramp");
}

void settle_lanes(RunSpec& spec, const LoadedTrace& loaded) {
  if (!loaded.trace.has_trees())
    fail("{} is not a Weka trace, so it has no agent trees to play in lanes; {}",
         loaded.identity.file,
         spec.has("--lanes") ? "use --closed-loop with --concurrency N"
                             : "in place of agentic_replay, add `--fixed-schedule`");

  Pacing& pacing = spec.pacing;
  Shaping& shaping = spec.trace.shaping;
  pacing.timing = Timing::lanes;
  pacing.lanes = spec.lanes;
  pacing.loop = true;
  if (shaping.max_rows) pacing.max_rows = std::exchange(shaping.max_rows, std::nullopt);
  if (pacing.prefixes == Prefixes::per_lap) pacing.prefixes = Prefixes::per_conversation;
  if (!pacing.seed) pacing.seed = spec.default_lane_seed;
  shaping.aligns_trees = true;
}

void check_wrap(const RunSpec& spec, const Trace& trace) {
  if (spec.pacing.prefixes != Prefixes::shared || spec.allows_wrap) return;
  const size_t trees = count_conversations(trace);
  if (spec.lanes.count <= trees) return;
  fail(
      "{} lanes are more than the {}, so some would send the same prompts; pass `--cache-bust "
      "first_turn_prefix`, or `--allow-dataset-wrap`",
      spec.lanes.count, count_of(trees, "trace"));
}

void check_tree_limits(RunSpec& spec, LoadedTrace& loaded) {
  if (loaded.trace.has_trees()) return;
  Shaping& shaping = spec.trace.shaping;
  if (!spec.has("--max-traces") && std::exchange(shaping.max_trees, std::nullopt))
    loaded.findings.notices.emplace_back(
        "as in AIPerf, the number of entries does not limit a file of rows");
  if (shaping.max_tree_context)
    fail("--max-context-length: not supported for {}, which is not a Weka trace; leave it out",
         loaded.identity.file);
  if (shaping.max_trees)
    fail("--max-traces: {} is not a Weka trace; use --max-rows", loaded.identity.file);
}

/// At a rate, a turn's timestamp counts from that of its conversation's first turn.
void check_first_timestamps(const LoadedTrace& loaded) {
  std::vector<const Row*> first_turns;
  for (const Row& row : loaded.trace.rows) {
    if (row.turn == 0) first_turns.push_back(&row);
    const Row& first = *first_turns[row.conversation];
    if (!row.timed || first.timed) continue;
    fail(
        "{}: timestamp: missing, and the turn on line {} counts from it; give this row one, or "
        "that turn a delay",
        loaded.place_of(first), row.line);
  }
}

void settle_ramp(RunSpec& spec, Notices& notices) {
  Pacing& pacing = spec.pacing;
  if (!pacing.ramp) return;
  if (pacing.concurrency > limits::slots)
    fail("--concurrency: a ramp may rise to {} at most; lower it", format_count(limits::slots));
  if (!pacing.concurrency) {
    if (spec.has("--ramp")) fail("--ramp needs --concurrency, the number to rise to");
    notices.emplace_back("the ramp has no bearing without a concurrency to rise to");
    pacing.ramp.reset();
  } else if (pacing.duration && pacing.ramp >= pacing.duration) {
    notices.emplace_back(
        "the duration ends before the ramp does, so the run never has its full concurrency");
  }
}

/// A loop of a few rounds has no steady state to reach, so it is not made to pause.
bool should_spread_users(const Trace& trace, const Pacing& pacing) {
  constexpr uint64_t fewest_rounds = 5;
  if (pacing.timing != Timing::closed_loop || pacing.slots() == 1) return false;
  if (pacing.is_endless()) return true;
  uint64_t conversations = 0;
  for_each_planned_row(Conversations(trace), pacing, [&](const PlannedRow& planned) {
    if (planned.row.turn == 0) ++conversations;
  });
  return conversations >= fewest_rounds * pacing.slots();
}

/// Says so if the run may send a prompt twice.
void settle_repeats(Workload& workload) {
  Pacing& pacing = workload.pacing;
  const Trace& trace = workload.loaded.trace;
  if (pacing.prefixes != Prefixes::shared) return;
  bool repeats = pacing.is_endless();
  for_each_planned_row(Conversations(trace), pacing,
                       [&](const PlannedRow& planned) { repeats |= planned.play.lap > 0; });
  if (!repeats) {
    pacing.prefixes = Prefixes::per_lap;
    return;
  }
  workload.loaded.findings.notices.emplace_back(
      "as in AIPerf, a conversation that comes round again repeats its prompts, which warms the "
      "server's cache; --cache-bust first_turn_prefix gives each its own");
}

}  // namespace

Workload prepare_workload(RunSpec spec) {
  Pacing& pacing = spec.pacing;
  if (spec.trace.shaping.max_rows)
    pacing.max_rows.reset();  // The flag replaces a scenario's count.
  check_lanes(spec);
  check_rate(spec);
  check_source(spec);
  if (spec.trace.synthetic.is_wanted()) settle_synthetic(spec);
  if (pacing.timing != Timing::timestamps || spec.lanes.count > 0)
    spec.trace.timestamps = Timestamps::optional;
  Workload workload{read_mix(spec), pacing};
  LoadedTrace& loaded = workload.loaded;
  if (loaded.findings.fault_count > 0) return workload;
  loaded.trace.laps_share_ids = pacing.prefixes == Prefixes::synthetic;
  treat_kinds(spec, loaded);

  if (pacing.timing == Timing::timestamps && !loaded.trace.has_timestamps)
    pacing.timing = Timing::closed_loop;

  if (spec.lanes.count > 0) {
    settle_lanes(spec, loaded);
  } else if (pacing.timing == Timing::timestamps) {
    settle_fixed_schedule(spec, loaded);
  } else {
    settle_sequence(spec, loaded);
  }
  check_tree_limits(spec, loaded);
  if (loaded.trace.has_trees() && spec.has("--history") && !spec.adds_kinds())
    fail(
        "--history has no effect, as each request of a Weka trace is a whole prompt; leave it out");
  if (pacing.rate) check_first_timestamps(loaded);
  settle_ramp(spec, loaded.findings.notices);
  if (!pacing.is_random() && !spec.has_kind_rates()) {
    pacing.seed.reset();
  } else if (!pacing.seed) {
    pacing.seed = spec.default_schedule_seed.value_or(0);
  }
  apply_options(spec.trace, loaded);
  check_wrap(spec, loaded.trace);
  pacing.spreads_users = spec.may_spread_users && should_spread_users(loaded.trace, pacing);
  workload.pacing = pacing;
  settle_repeats(workload);
  return workload;
}

}  // namespace replay
