#include "drive/prepare.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/random.hpp"
#include "base/system.hpp"
#include "drive/objections.hpp"
#include "results/goodput.hpp"
#include "schedule/assumed_order.hpp"
#include "trace/conversations.hpp"

namespace replay {
namespace {

/// One thread for as long as it is mostly idle, and never more than half of the cores: the server
/// is often on the same machine.
uint32_t suitable_threads(const Trace& trace, const Pacing& pacing, const Plan& plan) {
  constexpr double events_per_thread_second = 30'000;
  constexpr double events_per_request = 5;  // What a request costs, in tokens read.
  constexpr double events_per_stream_second = 100;
  double rate = pacing.slots() * events_per_stream_second;
  if (pacing.lanes) rate /= plan.shard.count;
  if (!pacing.is_closed_loop()) {
    double events = 0;
    for_each_planned_row(Conversations(trace), pacing, [&](const PlannedRow& planned) {
      if (plan.shard.has(planned.play.number))
        events += events_per_request + planned.row.output_length;
    });
    rate = events / std::max(to_seconds(plan.selected.last_due), 10.0);
  }
  const double wanted = std::ceil(rate / events_per_thread_second);
  return static_cast<uint32_t>(
      std::clamp<double>(wanted, 1, std::clamp(usable_cores() / 2, 1U, 16U)));
}

/// Shards take theirs from their common start.
uint64_t choose_seed(const RunOptions& options) {
  if (options.seed) return *options.seed;
  if (!options.shard) return fresh_seed();
  return json_safe(hash_numbers({static_cast<uint64_t>(options.start_at.value_or(0ns).count())}));
}

Load load_of(const RunOptions& options, const Workload& workload) {
  const Trace& trace = workload.loaded.trace;
  Load load{.trace = workload.loaded.identity,
            .block_size = trace.block_size,
            .shaped = workload.loaded.shaped,
            .body = options.body,
            .pacing = workload.pacing,
            .warmup = options.warmup};
  if (trace.has_trees()) load.trees = static_cast<uint32_t>(count_conversations(trace));
  // As in AgentX, a play's marker comes after the system message.
  if (load.pacing.lanes && !options.aiperf.decide_exit) load.body.shares_system_prompt = true;
  for (const Row& row : trace.rows) {
    if (row.turn > 0) load.appends_history = load.appends_history == true || trace.appends(row);
  }
  return load;
}

RunInfo info_of(const RunOptions& options, const Workload& workload, uint64_t seed) {
  const Trace& trace = workload.loaded.trace;
  const Pacing& pacing = workload.pacing;
  const Shard shard = options.shard.value_or(Shard());
  const Selection whole = select_rows(trace, pacing);
  RunInfo info{.replay_version = std::string(version()),
               .id = fmt::format("{:012x}", fresh_seed() >> 5U),
               .command = options.command,
               .label = options.label,
               .seed = seed,
               .seed_pinned = options.seed.has_value(),
               .slice_duration = options.slice_duration,
               .gpus = options.gpus,
               .load = load_of(options, workload),
               .plan = {shard.count > 1 ? select_rows(trace, pacing, shard) : whole, shard, whole},
               .server = {.cache = options.cache},
               .rules = options.workload.rules,
               .aiperf = options.aiperf,
               .warnings = workload.loaded.findings.warnings};
  info.threads = options.threads ? *options.threads : suitable_threads(trace, pacing, info.plan);
  // The command is to repeat this very schedule, with fresh prompts.
  if (pacing.seed && !options.workload.pacing.seed && !options.aiperf.decide_exit)
    info.command += fmt::format(" --schedule-seed {}", *pacing.seed);
  if (shard.count > 1 && !options.cache.tiers.empty() && pacing.lanes) {
    info.warnings.emplace_back(
        "a shard cannot see the other shards' lanes, so no hits are predicted for --tier");
  } else if (shard.count > 1 && !options.cache.tiers.empty() && !order_is_certain(trace, pacing)) {
    info.warnings.emplace_back(
        "a shard cannot see when the other shards' requests start, so the predicted hits assume "
        "the order that `replay analyze` does");
  }
  return info;
}

void check_export_names(const OutputOptions& output, const LoadedTrace& loaded) {
  for (const fs::path& file : prefixed_paths(output)) {
    std::error_code ignored;
    if (fs::equivalent(file, loaded.identity.file, ignored))
      fail("the export prefix would give the records the name of the trace, {}; choose another",
           file.string());
  }
}

/// Throws for rows that the completions endpoint has no form for.
void check_endpoint(const LoadedTrace& loaded, Endpoint endpoint) {
  const Trace& trace = loaded.trace;
  if (trace.has_trees() && endpoint != Endpoint::chat)
    fail(
        "{}: a Weka trace has messages, and the completions endpoint takes one text; use "
        "--endpoint-type chat",
        loaded.identity.file);
  for (const Row& row : trace.rows) {
    const bool has_messages = trace.contents[row.content].mode == Content::Mode::messages;
    if (endpoint == Endpoint::chat || (!has_messages && row.history_length == 0)) continue;
    fail("{}:{}: {}: the completions endpoint takes one text; use --endpoint-type chat{}",
         loaded.identity.file, row.line, has_messages ? "messages" : "session_id",
         has_messages ? "" : " or --history none");
  }
}

void load_corpus(PreparedRun& run, const fs::path& file) {
  run.corpus = std::make_unique<Corpus>(file);
  run.info.load.corpus_sha256 = run.corpus->sha256();
  run.loaded.findings.notices.push_back(fmt::format("--corpus: kept {} of its words and marks: {}",
                                                    format_percent(run.corpus->share_kept()),
                                                    count_of(run.corpus->size(), "token")));
}

}  // namespace

PreparedRun prepare_run(const RunOptions& options) {
  const uint64_t seed = choose_seed(options);
  WorkloadOptions wanted = options.workload;
  wanted.default_seed = wanted.default_seed.value_or(seed);
  // Lanes keep their start points from run to run, unless a seed is given.
  if (wanted.lanes.count > 0 && !wanted.pacing.seed && (options.seed || options.aiperf.decide_exit))
    wanted.pacing.seed = seed;
  Workload workload = prepare_workload(std::move(wanted));
  workload.loaded.require_sound();
  check_export_names(options.output, workload.loaded);

  RunInfo info = info_of(options, workload, seed);
  check_slos(info.rules.slos, info.plan.whole, info.load.body.stream);
  check_endpoint(workload.loaded, info.load.body.endpoint);
  if (info.load.body.dynamo_session_timeout && !info.load.trees)
    fail("{}: Dynamo's session control is supported only for Weka traces; leave it out",
         workload.loaded.identity.file);
  PreparedRun run{.loaded = std::move(workload.loaded), .info = std::move(info)};
  if (options.corpus) load_corpus(run, *options.corpus);
  Advice advice;
  advise_on_schedule(run.info.plan.whole, run.info.load.pacing, run.info.rules, advice);
  apply_advice(advice, options.overrides_advice(), run.info.warnings);
  return run;
}

std::unique_ptr<Prompter> make_prompter(const PreparedRun& run) {
  const RunInfo& info = run.info;
  auto prompter =
      std::make_unique<Prompter>(run.loaded.trace, info.load.body, info.seed, run.corpus.get());
  // AgentX always has the seed 42, and counts on its markers to differ from run to run.
  if (info.aiperf.decide_exit) prompter->salt_markers(hash_text(info.id));
  return prompter;
}

}  // namespace replay
