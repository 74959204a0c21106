#include "drive/simulated/simulate.hpp"

#include <numeric>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json_reader.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "base/system.hpp"
#include "calibrate/load_model.hpp"
#include "drive/mix.hpp"
#include "drive/objections.hpp"
#include "drive/prepare.hpp"
#include "drive/run_writer.hpp"
#include "drive/simulated/caveats.hpp"
#include "drive/simulated/driver.hpp"
#include "drive/stop_rules.hpp"
#include "drive/warmup.hpp"
#include "scrape/scrape_log.hpp"
#include "serving/model_file.hpp"
#include "spec/run_json.hpp"
#include "spec/settings.hpp"

namespace replay {
namespace {

/// Throws an Error for a row that the model cannot play.
void check_simulated_rows(const PreparedRun& run, const serving::Deployment& deployment) {
  const Trace& trace = run.loaded.trace;
  const Row* longest = nullptr;
  uint64_t most_needed = 0;
  uint32_t shortest_input = UINT32_MAX;  // Of the rows that do not fit.
  for_each_planned_row(Conversations(trace), run.info.load.pacing, [&](const PlannedRow& planned) {
    const Row& row = planned.row;
    if (trace.is_literal(row)) {
      fail(
          "{}: the row brings its own text, whose length and sharing are unknown without a "
          "tokenizer; simulate a trace with input_length and hash_ids",
          run.loaded.place_of(row));
    }
    if (row.output_length == 0) {
      fail("{}: output_length: missing, and only a real model can tell; give one with --osl",
           run.loaded.place_of(row));
    }
    const uint64_t needed =
        uint64_t{row.prompt_length()} + deployment.template_tokens + row.output_length;
    if (needed <= deployment.longest_request() ||
        needed > run.info.server.context_limit.value_or(UINT32_MAX))
      return;
    shortest_input = std::min(shortest_input, row.input_length);
    if (needed <= most_needed) return;
    most_needed = needed;
    longest = &row;
  });
  if (longest == nullptr) return;
  fail(
      "{}: the request needs {} tokens of KV cache, and a worker's whole pool holds {}; raise "
      "{} to {} or more, or leave out such rows with {}",
      run.loaded.place_of(*longest), format_count(most_needed),
      format_count(deployment.longest_request()), deployment.pool_flag(),
      ((most_needed / deployment.page_size) + 2) * deployment.page_size,
      trace.has_trees() ? fmt::format("--max-context-length {}",
                                      std::max<uint64_t>(deployment.longest_request(),
                                                         deployment.template_tokens + 1) -
                                          deployment.template_tokens)
                        : fmt::format("--max-isl {}", std::max(shortest_input, 2U) - 1));
}

struct WorkerPools {
  std::vector<uint32_t> sizes;
  std::vector<uint32_t> of_kind;
};

/// The deployment's own workers first, unless every kind has a pool of its own beside them. Those
/// that only prefill are not among them.
WorkerPools pools_of(const RunSpec& spec, const Trace& trace) {
  std::map<uint32_t, uint32_t> own_sizes;
  for (const KindSpec& kind : spec.kinds) {
    if (kind.workers > 0) own_sizes[trace.find_kind(kind.kind).value_or(0)] = kind.workers;
  }
  WorkerPools pools{.of_kind = std::vector<uint32_t>(trace.kinds.size())};
  const serving::Deployment& deployment = spec.model.value().deployment;
  if (std::ranges::any_of(trace.kinds_in_use(),
                          [&](uint32_t kind) { return !own_sizes.contains(kind); })) {
    pools.sizes.push_back(deployment.workers - deployment.prefill_workers);
  } else if (deployment.is_disaggregated()) {
    fail(
        "--for: every kind has workers of its own, so the prefill and decode workers would get no "
        "request; leave out one of the two");
  }
  for (const auto& [kind, size] : own_sizes) {
    pools.of_kind[kind] = static_cast<uint32_t>(pools.sizes.size());
    pools.sizes.push_back(size);
  }
  return pools;
}

void simulate_priorities(const RunSpec& spec, PreparedRun& run) {
  if (!has_priorities(spec)) return;
  const serving::Deployment& deployment = spec.model.value().deployment;
  Trace& trace = run.loaded.trace;
  set_priorities(
      spec, trace.kinds_in_use(),
      deployment.engine == serving::EngineKind::vllm ? PriorityStyle::vllm : PriorityStyle::sglang,
      trace);
  if (deployment.queue_order == serving::QueueOrder::priority) return;
  run.info.warnings.push_back(fmt::format(
      "priority has no effect, as the simulated queue is {}; add --queue-order priority",
      name_of(deployment.queue_order)));
}

/// The same flags without those of the model, for the deployment at $URL.
std::string real_command_of(const RunSpec& spec, const RunInfo& info) {
  std::vector<Given> given = spec.given;
  std::erase_if(given, [](const Given& one) {
    const SettingRole role = find_setting(one.flag)->role;
    return role == SettingRole::model || role == SettingRole::stub ||
           is_one_of(one.flag, {"--tier", "--kv-bytes-per-token", "--model-config", "--kv-dtype",
                                "--gpus"}) ||
           (one.flag == "--for" && split_kind_setting(one.value.value_or("")).name == "workers");
  });
  std::string command = repeat_command("run", given) + R"( --url "$URL")";
  if (info.gpus) command += fmt::format(" --gpus {}", *info.gpus);
  if (const auto seed = info.load.pacing.seed; seed && !spec.pacing.seed)
    command += fmt::format(" --schedule-seed {}", *seed);
  return command;
}

/// Where a simulation's requests go.
struct Outlet {
  std::function<void(const Dispatch&)> on_start;
  std::function<void(Record)> deliver;
};

struct Played {
  RunEnd end;
  Accounts accounts;
  std::string scrape_log;
};

/// Plays the lanes' warm-up, if there is one, and then the run. It completes the run's info.
Played play_simulation(PreparedRun& run, const RunSpec& spec, const Outlet& outlet) {
  const serving::Model& model = spec.model.value();
  RunInfo& info = run.info;
  const Trace& trace = run.loaded.trace;
  const Pacing& pacing = info.load.pacing;
  const WorkerPools pools = pools_of(spec, trace);
  serving::Cluster cluster(info.simulation->deployment, model.clock(), pools.sizes, model.rivals);
  serving::TraceTokens tokens(trace, sharing_in(pacing, info.load.body.shares_system_prompt),
                              model.deployment.template_tokens);
  SimulatedJob job{.trace = trace,
                   .tokens = tokens,
                   .cluster = cluster,
                   .pool_of_kind = pools.of_kind,
                   .max_context = info.server.context_limit,
                   .has_times = model.has_times(),
                   .on_start = outlet.on_start};
  std::optional<std::string> stop;
  std::optional<Lanes> lanes;
  if (pacing.lanes) {
    Scheduler warmup(trace, lane_warmup_pacing(pacing),
                     {.drains = true, .lanes = &lanes.emplace(trace, pacing)});
    job.deliver = [&](Record record) {
      if (!stop && !deferred_signal()) stop = why_lanes_cannot_start(record);
      outlet.deliver(std::move(record));
    };
    job.should_stop = [&] { return stop || deferred_signal(); };
    job.origin = info.start = drive_simulated(job, warmup);
  }

  Played played{.end = {.time = info.start}};
  Samples samples;
  job.samples = &samples;
  samples.take(cluster, info.start);
  if (!stop && !deferred_signal()) {
    Scheduler scheduler(trace, pacing, {.lanes = lanes ? &*lanes : nullptr});
    StopRules rules(info, spec.stops_on_miss);
    job.deliver = [&](Record record) {
      rules.count(record);
      if (!stop) stop = rules.reason(scheduler.has_sent_all());
      outlet.deliver(std::move(record));
    };
    job.should_stop = [&] { return stop || deferred_signal(); };
    played.end.time = drive_simulated(job, scheduler);
    played.accounts = scheduler.accounts();
  }
  samples.take(cluster, played.end.time);
  played.scrape_log = samples.scrape_log(cluster.deployment(), model.has_times());
  info.server.metrics = {.sources = {{"simulation", Role::unified}},
                         .interval = samples.interval()};
  if (auto end = interruption()) {
    played.end = {played.end.time, end->reason, end->detail};
  } else if (stop) {
    played.end = {played.end.time, RunEnd::Reason::stopped_early, *stop};
  }
  serving::Model largest_pool = model;
  largest_pool.deployment.workers =
      std::max(std::ranges::max(pools.sizes), model.deployment.prefill_workers);
  info.simulation->caveats = caveats_of(largest_pool, info.load, cluster.counts());
  if (model.has_times()) info.simulation->band = band_of(cluster.counts());
  note_adapters(trace, model.deployment, info.simulation->caveats);
  return played;
}

/// Adds a record to `data` as reading it from the folder would. Returns its chunks.
std::vector<Nanos> keep(Record record, const RunInfo& info, RunData& data) {
  if (record.warmup) {
    if (record.start > 0ns) data.add_warmup({record.start, record.end});
    return std::move(record.chunks);
  }
  data.info.start = info.start;
  record.session = conversation_id(record);
  return data.add(std::move(record));
}

}  // namespace

serving::Model model_of(const RunSpec& spec) {
  const serving::Overrides overrides = deployment_overrides(spec);
  serving::Model model = load_model({spec.like, overrides},
                                    spec.adds_kinds() ? std::nullopt : std::optional(spec.trace));
  serving::refuse_unused(overrides, model.deployment);
  if (spec.gpus && overrides.contains("gpus_per_worker"))
    fail("--gpus and --gpus-per-worker both give the number of GPUs; leave one out");
  return model;
}

PreparedRun prepare_simulation(RunSpec spec) {
  const serving::Model& model = spec.model.value();
  if (!model.has_times() && !spec.rules.slos.empty()) {
    fail(
        "--slo: this simulation has no latencies to judge; give --like a run that `replay "
        "calibrate` fits well");
  }
  const bool had_warmup = std::exchange(spec.warmup, {}).is_wanted();
  spec.default_schedule_seed = spec.default_schedule_seed.value_or(spec.seed.value_or(0));
  favour_speed_over_memory();
  spec.threads = 1;
  spec.body.stream = true;
  spec.cache = {};
  if (!model.has_times()) spec.pacing.timeout = spec.pacing.grace_period = longest_time;
  PreparedRun run = prepare_run(spec);
  if (had_warmup) {
    run.loaded.findings.notices.emplace_back(
        "the warm-up is left out: it shares nothing with the run, and the model has no cold start");
  }

  RunInfo& info = run.info;
  const serving::Deployment& deployment = model.deployment;
  info.source = Source::simulation;
  info.seed = spec.seed.value_or(0);
  info.server = {.context_limit = spec.max_context,
                 .template_tokens = deployment.template_tokens,
                 .reports_usage = true};
  info.simulation = {.deployment = deployment};
  const std::vector<uint32_t> pools = pools_of(spec, run.loaded.trace).sizes;
  info.simulation->deployment.workers =
      std::reduce(pools.begin(), pools.end(), deployment.prefill_workers);
  if (info.simulation->deployment.workers > limits::workers)
    fail("--for: the pools have over {} workers in all; use fewer", format_count(limits::workers));
  if (!info.gpus && deployment.gpus_per_worker > 0)
    info.gpus = info.simulation->deployment.workers * deployment.gpus_per_worker;
  info.simulation->real_command = real_command_of(spec, info);
  simulate_priorities(spec, run);
  if (model.has_times()) info.simulation->step_time = model.step_time;
  if (const auto& calibration = model.calibration) {
    info.simulation->calibrated_on = calibration->run;
    info.simulation->fitted_to_curve = calibration->had_curve;
    if (model.has_times() && !model.is_edited()) info.simulation->fit_error = calibration->error;
  }
  info.id.clear();
  info.id = fmt::format("{:012x}", hash_text(to_json(info) + to_yaml(model)) >> 16U);

  check_simulated_rows(run, deployment);
  if (const auto limit = info.server.context_limit) {
    Advice advice;
    advise_on_context(run.loaded, info.load.pacing, info.rules,
                      {*limit, deployment.template_tokens}, advice);
    apply_advice(advice, spec.goes_on_despite_objections(), info.warnings);
  }
  return run;
}

FinishedRun simulate_trace(const RunSpec& spec, const Announce& announce) {
  check_output(spec.output);
  PreparedRun run = prepare_simulation(spec);
  RunInfo& info = run.info;
  HitTracker hits(run.loaded.trace, info.load.pacing, {}, {}, info.load.body.shares_system_prompt);
  defer_first_signal();
  FinishedRun finished{.folder = make_run_folder(spec.output, info.load.trace.name)};
  announce(run, spec, finished.folder.path);

  RunWriter writer(finished.folder.path, info, hits, {});
  writer.write_start(0ns);

  RunData data{.info = info};
  const auto deliver = [&](Record record) {
    hits.add_hits(record);
    std::vector<Nanos> chunks = std::exchange(record.chunks, {});
    Record kept = record;
    kept.chunks = std::move(chunks);
    record.chunks = keep(std::move(kept), info, data);
    writer.add_when_there_is_room(std::move(record));
  };
  const Played played = play_simulation(
      run, spec, {[&](const Dispatch& dispatch) { hits.started(dispatch); }, deliver});
  writer.info().simulation = info.simulation;
  writer.info().server = info.server;
  replace_file(finished.folder.path / run_file::scrapes, played.scrape_log);
  writer.write_start(info.start);
  finished.end = writer.finish(played.end, played.accounts);
  if (finished.end.reason != RunEnd::Reason::write_failed) finished.records = std::move(data);
  if (played.end.reason == RunEnd::Reason::interrupted) finished.signal = deferred_signal();
  return finished;
}

RunData simulate_in_memory(const RunSpec& spec) {
  PreparedRun run = prepare_simulation(spec);
  RunData data{.info = run.info};
  const auto deliver = [&](Record record) { keep(std::move(record), run.info, data); };
  const Played played = play_simulation(run, spec, {[](const Dispatch& /*dispatch*/) {}, deliver});
  data.info = std::move(run.info);
  data.end = played.end;
  data.end->note(played.accounts);
  data.selected = played.accounts.due;
  data.index();
  data.scrapes = {{.source = data.info.server.metrics.sources.front()}};
  JsonParser parser;
  for (const std::string_view line : split(trim(played.scrape_log), '\n'))
    read_scrape(parser.parse(line).value_or(Json()), data.scrapes);
  return data;
}

}  // namespace replay
