#include "spec/run_json.hpp"

#include <algorithm>
#include <array>

#include "record/fields.hpp"
#include "serving/model_fields.hpp"
#include "spec/settings.hpp"

namespace replay {
namespace {

/// Format 2 adds the rows that became due to end.json. Without them, as in format 1, a run is
/// judged on the rows that run.json planned.
constexpr int64_t run_format = 2;

/// A boolean that stands for one value of a choice. It is written here, and read by hand if at all.
void mirror(FieldWriter& io, std::string_view key, bool value) { io(key, value); }
void mirror(FieldReader& /*io*/, std::string_view /*key*/, bool /*value*/) {}

void list_setting(FieldWriter& io, const Recorded& recorded, const RunInfo& info) {
  recorded.write(io, recorded.key, info);
}

void list_setting(FieldReader& io, const Recorded& recorded, RunInfo& info) {
  recorded.read(io, recorded.key, info);
}

void list_settings(auto& io, auto& info, bool of_lanes) {
  for (const Setting& setting : all_settings()) {
    if (setting.recorded && setting.recorded->of_lanes == of_lanes)
      list_setting(io, *setting.recorded, info);
  }
}

/// The run's settings, and what it made of those that need a server or a file.
void list_options(auto& io, auto& info) {
  io("urls", info.server.urls);
  io("model", info.load.body.model);
  list_settings(io, info, false);
  io.optional_group("lanes", info.load.pacing.lanes,
                    [&](auto& group, auto& /*lanes*/) { list_settings(group, info, true); });
  mirror(io, "closed_loop", info.load.pacing.timing == Timing::closed_loop);
  mirror(io, "caps_conversations", info.load.pacing.cap_unit == CapUnit::conversations);
  io.or_default("aiperf_exit_codes", info.aiperf.in_force);
  io("scenario", info.aiperf.scenario);
  io.or_default("scenario_overridden", info.aiperf.is_overridden);
  io.optional_group("public_dataset", info.aiperf.dataset, [](auto& group, auto& dataset) {
    group("loader", dataset.loader);
    group("repo", dataset.repo);
  });
  io("failed_request_threshold", info.aiperf.failed_request_threshold);
  io("measurement_start_ns", info.aiperf.measurement_start);
  io("window_start_interval_ns", info.aiperf.window_interval);
  io.list("tiers", info.server.cache.tiers, [](auto& item, auto& tier) {
    item("name", tier.name);
    item("capacity_tokens", tier.capacity_tokens);
  });
  io("inclusive", info.server.cache.inclusive);
  io("policy", info.server.cache.policy);
  io.list("metrics", info.server.metrics.sources, [](auto& item, auto& source) {
    item("url", source.url);
    item("role", source.role);
  });
  io("gpus", info.gpus);
  io.list("kinds", info.kinds, [](auto& item, auto& treatment) {
    item("kind", treatment.kind);
    item("settings", treatment.settings);
  });
}

void list_selection(auto& io, auto& selection) {
  io.or_default("times_known", selection.times_known);
  io("rows", selection.rows);
  io("input_tokens", selection.input_tokens);
  io("last_due_ns", selection.last_due);
  io("duration_ns", selection.duration);
  io("cut", selection.cut);
  io("output_tokens", selection.output_tokens);
  io.list("kinds", selection.kinds, [](auto& item, auto& kind) {
    item("kind", kind.kind);
    item("rows", kind.rows);
  });
}

void list_curve(auto& io, auto& curve) {
  io.list("capacity_curve", curve, [](auto& item, auto& point) {
    item("capacity_tokens", point.capacity);
    item("hit_tokens", point.hits);
  });
}

void list_deployment(FieldWriter& io, std::string_view name, serving::Deployment values) {
  write_fields(io.json.key(name), fields_of(values));
}

void list_deployment(FieldReader& io, std::string_view name, serving::Deployment& values) {
  for (const serving::ModelField& field : fields_of(values)) {
    const Json value = io.object[name][field.key];
    try {
      if (value) field.set(value.string() ? std::string(value.text()) : value.dump());
    } catch (const Error&) {
      fail("{}: wrong value", field.key);
    }
  }
  if (values.prefill_workers + values.decode_workers > values.workers ||
      values.is_disaggregated() != (values.decode_workers > 0))
    fail("prefill_workers: wrong value");
}

void list_simulation(auto& io, auto& simulation) {
  list_deployment(io, "deployment", simulation.deployment);
  io.optional_group("step_time", simulation.step_time, [](auto& group, auto& time) {
    group("floor_ms", time.floor_ms);
    group("token_us", time.token_us);
    group("context_ns", time.context_ns);
    group("attention_ns", time.attention_ns);
    group("delay_ms", time.delay_ms);
    group.or_default("batch_ms", time.batch_ms);
    group.or_default("prefill_ms", time.prefill_ms);
    group.or_default("transfer_ms", time.transfer_ms);
  });
  io.optional_group("step_time_band", simulation.band, [](auto& group, auto& band) {
    group("low", band.low);
    group("high", band.high);
  });
  io("calibrated_on", simulation.calibrated_on);
  io("fit_error", simulation.fit_error);
  io.or_default("fitted_to_curve", simulation.fitted_to_curve);
  io("outside_calibration", simulation.caveats);
  io.or_default("real_command", simulation.real_command);
}

void list_info(auto& io, auto& info) {
  io("replay_version", info.replay_version);
  io("benchmark_id", info.id);
  io.or_default("command", info.command);
  io.or_default("label", info.label);
  io("start_ns", info.start);
  io("seed", info.seed);
  io("seed_pinned", info.seed_pinned);
  io.group("trace", [&](auto& trace) {
    trace("name", info.load.trace.name);
    trace("file", info.load.trace.file);
    trace("sha256", info.load.trace.sha256);
    trace("verified", info.load.trace.verified);
    trace("block_size", info.load.block_size);
    trace("trees", info.load.trees);
    trace.or_default("shaping", info.load.shaped.changes);
    trace.or_default("dropped_rows", info.load.shaped.dropped_rows);
    trace("shaping_digest", info.load.shaped.digest);
  });
  io.group("selected", [&](auto& selected) { list_selection(selected, info.plan.selected); });
  io.or_default("shard_index", info.plan.shard.index);
  io.or_default("shard_count", info.plan.shard.count);
  if (info.plan.shard.count > 1)
    io.group("whole", [&](auto& whole) { list_selection(whole, info.plan.whole); });
  io.or_default("merged_shards", info.merged.shards);
  io("start_skew_ns", info.merged.start_skew);
  io.group("options", [&](auto& options) { list_options(options, info); });
  io.group("server", [&](auto& server) {
    mirror(server, "stub", info.source == Source::stub);
    mirror(server, "recording", info.source == Source::recording);
    server("context_limit", info.server.context_limit);
    server("template_tokens", info.server.template_tokens);
    server("reports_usage", info.server.reports_usage);
    server.or_default("forces_lengths", info.server.forces_lengths);
    server.or_default("claims_fresh_hits", info.server.claims_fresh_hits);
    server.or_default("engine", info.server.engine.name);
    server.or_default("version", info.server.engine.version);
    server.or_default("settings", info.server.engine.settings);
  });
  list_curve(io, info.plan.capacity_curve);
  io("warnings", info.warnings);
}

/// Brings what was read from an older release's run.json up to date. A setting that the release did
/// not have keeps its default, so only those that changed their form need a line here.
void upgrade(Json file, RunInfo& info) {
  const Json options = file["options"];
  // No default can stand in for a setting that every release wrote.
  for (const char* key :
       {"endpoint_type", "streaming", "include_usage", "ignore_eos", "legacy_max_tokens", "speed",
        "grace_period_ns", "timeout_ns", "min_coverage", "stall_ns", "max_error_rate",
        "max_lateness_ns", "metrics_interval_ns", "slice_duration_ns", "threads"}) {
    if (!options[key]) fail("{}: missing", key);
  }
  // Format 1 had a boolean for each of these.
  Pacing& pacing = info.load.pacing;
  if (!options["timing"] && options["closed_loop"].boolean() == true)
    pacing.timing = Timing::closed_loop;
  if (!options["cap_unit"] && options["caps_conversations"].boolean() == true)
    pacing.cap_unit = CapUnit::conversations;
}

void list_end(auto& io, auto& end) {
  io("end_ns", end.time);
  io("reason", end.reason);
  io("detail", end.detail);
  io("started", end.started);
  io.optional_group("due", end.due, [](auto& group, auto& due) { list_selection(group, due); });
  io("never_due", end.never_due);
  io.or_default("skipped", end.skipped);
  list_curve(io, end.capacity_curve);
}

}  // namespace

std::string to_json(const RunInfo& info) {
  return json_document([&](JsonWriter& json) {
    json.field("format_version", run_format);
    FieldWriter writer{json};
    if (info.simulation) write_simulation(json, *info.simulation);
    list_info(writer, info);
  });
}

std::string to_json(const RunEnd& end) {
  return json_document([&](JsonWriter& json) {
    FieldWriter writer{json};
    list_end(writer, end);
  });
}

void write_options(JsonWriter& json, const RunInfo& info) {
  FieldWriter writer{json};
  json.object([&] { list_options(writer, info); });
}

void write_simulation(JsonWriter& json, const SimulationInfo& simulation) {
  FieldWriter writer{json};
  writer.group("simulation", [&](auto& group) { list_simulation(group, simulation); });
}

RunInfo read_run_info(const fs::path& file) {
  RunInfo info;
  read_fields(file, run_format, [&](FieldReader& reader) {
    list_info(reader, info);
    upgrade(reader.object, info);
    if (reader.object["server"]["stub"].boolean() == true) info.source = Source::stub;
    if (reader.object["server"]["recording"].boolean() == true) info.source = Source::recording;
    reader.optional_group("simulation", info.simulation, [](auto& group, auto& simulation) {
      list_simulation(group, simulation);
    });
    if (info.simulation) info.source = Source::simulation;
    if (info.server.metrics.interval > longest_time) fail("metrics_interval_ns: wrong value");
    for (const Slo& slo : info.rules.slos) {
      if (slo.rank && (slo.rank <= 0.0 || slo.rank > 100.0)) fail("percentile: wrong value");
    }
    if (info.plan.shard.index >= info.plan.shard.count) fail("shard_index: wrong value");
    if (info.load.pacing.slots() <= info.plan.shard.index && info.load.pacing.lanes)
      fail("lanes: wrong value");
    if (info.aiperf.measurement_start > longest_time) fail("measurement_start_ns: wrong value");
    if (info.aiperf.window_interval == 0ns || info.aiperf.window_interval > longest_time)
      fail("window_start_interval_ns: wrong value");
    if (info.gpus == 0U) fail("gpus: wrong value");
    if (info.slice_duration == 0ns) fail("slice_duration_ns: wrong value");
  });
  if (info.plan.shard.count == 1) info.plan.whole = info.plan.selected;  // The file has it once.
  return info;
}

RunEnd read_run_end(const fs::path& file) {
  RunEnd end;
  read_fields(file, run_format, [&](FieldReader& reader) { list_end(reader, end); });
  return end;
}

}  // namespace replay
