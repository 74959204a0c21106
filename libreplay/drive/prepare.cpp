#include "drive/prepare.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/random.hpp"
#include "base/system.hpp"
#include "drive/objections.hpp"
#include "protocol/api.hpp"
#include "results/goodput.hpp"
#include "schedule/assumed_order.hpp"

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
uint64_t choose_seed(const RunSpec& spec) {
  if (spec.seed) return *spec.seed;
  if (!spec.shard) return fresh_seed();
  return json_safe(hash_numbers({static_cast<uint64_t>(spec.start_at.value_or(0ns).count())}));
}

Load load_of(const RunSpec& spec, const Workload& workload) {
  const Trace& trace = workload.loaded.trace;
  Load load{.trace = workload.loaded.identity,
            .block_size = trace.block_size,
            .shaped = workload.loaded.shaped,
            .marks_own_text = trace.marks_own_text && trace.has_own_text(),
            .body = spec.body,
            .pacing = workload.pacing,
            .warmup = spec.warmup};
  for (const Row& row : trace.rows) {
    if (row.turn == 0 && row.is_agent_turn()) load.trees = load.trees.value_or(0) + 1;
    if (row.turn > 0) load.appends_history = load.appends_history == true || trace.appends(row);
  }
  return load;
}

RunInfo info_of(const RunSpec& spec, const Workload& workload, uint64_t seed) {
  const Trace& trace = workload.loaded.trace;
  const Pacing& pacing = workload.pacing;
  const Shard shard = spec.shard.value_or(Shard());
  const Selection whole = select_rows(trace, pacing);
  RunInfo info{.replay_version = std::string(version()),
               .id = fmt::format("{:012x}", fresh_seed() >> 5U),
               .command = spec.command.value_or(repeat_command(
                   spec.backend == Backend::simulation ? "simulate" : "run", spec.given)),
               .label = spec.label,
               .seed = seed,
               .seed_pinned = spec.seed.has_value(),
               .slice_duration = spec.slice_duration,
               .gpus = spec.gpus,
               .load = load_of(spec, workload),
               .kinds = treatments_of(spec.kinds),
               .plan = {shard.count > 1 ? select_rows(trace, pacing, shard) : whole, shard, whole},
               .server = {.cache = spec.like ? CacheOptions() : spec.cache.options()},
               .rules = spec.rules,
               .aiperf = spec.aiperf,
               .warnings = workload.loaded.findings.warnings};
  info.threads = spec.threads ? *spec.threads : suitable_threads(trace, pacing, info.plan);
  // The command is to repeat this very schedule, with fresh prompts.
  if (pacing.seed && !spec.pacing.seed && !spec.command)
    info.command += fmt::format(" --schedule-seed {}", *pacing.seed);
  if (shard.count > 1 && !info.server.cache.tiers.empty() && pacing.lanes) {
    info.warnings.emplace_back(
        "a shard cannot see the other shards' lanes, so no hits are predicted for --tier");
  } else if (shard.count > 1 && !info.server.cache.tiers.empty() &&
             !order_is_certain(trace, pacing)) {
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
  const Api& api = api_of(endpoint);
  if (trace.has_trees() && !api.takes_messages)
    fail(
        "{}: a Weka trace has messages, and the completions endpoint takes one text; use "
        "--endpoint-type chat",
        loaded.identity.file);
  for (const Row& row : trace.rows) {
    const Content::Mode mode = trace.contents[row.content].mode;
    if (api.needs_limit && !row.output_limit() && mode != Content::Mode::payload)
      fail("{}: output_length: missing, and the {} endpoint needs a limit; give one with --osl",
           loaded.place_of(row), name_of(endpoint));
    const bool has_messages = mode == Content::Mode::messages;
    if (api.takes_messages || (!has_messages && row.history_length == 0)) continue;
    fail("{}: {}: the completions endpoint takes one text; use --endpoint-type chat{}",
         loaded.place_of(row), has_messages ? "messages" : "session_id",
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

PreparedRun prepare_run(const RunSpec& spec) {
  const uint64_t seed = choose_seed(spec);
  RunSpec wanted = spec;
  wanted.default_schedule_seed = spec.default_schedule_seed.value_or(seed);
  if (spec.seed || !spec.default_lane_seed) wanted.default_lane_seed = seed;
  Workload workload = prepare_workload(std::move(wanted));
  workload.loaded.require_sound();
  check_export_names(spec.output, workload.loaded);

  RunInfo info = info_of(spec, workload, seed);
  std::erase_if(info.rules.slos, [&](const Slo& slo) {
    return std::ranges::any_of(spec.kinds, [&](const KindSpec& kind) {
      return kind.copies == 0.0 && slo.kind == kind.kind;
    });
  });
  check_slos(info.rules.slos, info.plan.whole, info.load.body.stream);
  check_endpoint(workload.loaded, info.load.body.endpoint);
  if (info.load.body.dynamo_session_timeout && !info.load.trees)
    fail("{}: Dynamo's session control is supported only for Weka traces; leave it out",
         workload.loaded.identity.file);
  PreparedRun run{.loaded = std::move(workload.loaded),
                  .info = std::move(info),
                  .fresh_markers = spec.fresh_markers};
  if (spec.corpus) load_corpus(run, *spec.corpus);
  Advice advice;
  advise_on_schedule(run.info.plan.whole, run.info.load.pacing, run.info.rules, advice);
  apply_advice(advice, spec.goes_on_despite_objections(), run.info.warnings);
  return run;
}

std::unique_ptr<Prompter> make_prompter(const PreparedRun& run) {
  const RunInfo& info = run.info;
  auto prompter =
      std::make_unique<Prompter>(run.loaded.trace, info.load.body, info.seed, run.corpus.get());
  if (run.turn_tokens) prompter->use_live_replies(*run.turn_tokens);
  if (run.fresh_markers) prompter->salt_markers(hash_text(info.id));
  return prompter;
}

}  // namespace replay
