#include "record/run_info.hpp"

#include <array>

#include "record/fields.hpp"
#include "serving/settings.hpp"

namespace replay {
namespace {

constexpr auto reason_names =
    std::to_array<std::string_view>({"finished", "interrupted", "stopped_early", "write_failed"});

void list_options(auto& io, auto& info) {
  io("urls", info.server.urls);
  io("model", info.load.body.model);
  list_load_options(io, info.load);
  io.or_default("aiperf_exit_codes", info.aiperf.decide_exit);
  io("scenario", info.aiperf.scenario);
  io.or_default("scenario_overridden", info.aiperf.is_overridden);
  io.optional_group("public_dataset", info.aiperf.dataset, [](auto& group, auto& dataset) {
    group("loader", dataset.loader);
    group("repo", dataset.repo);
  });
  io("failed_request_threshold", info.aiperf.failed_request_threshold);
  io("min_coverage", info.rules.min_coverage);
  io("stall_ns", info.rules.stall);
  io("max_error_rate", info.rules.max_error_rate);
  io("max_lateness_ns", info.rules.max_lateness);
  io.or_default("max_length_error", info.rules.max_length_error);
  io.list("slos", info.rules.slos, [](auto& item, auto& slo) {
    item("kind", slo.kind);
    item.or_default("except_kinds", slo.except_kinds);
    item.choice("metric", slo.metric, metric_tags);
    item("percentile", slo.rank);
    item("limit", slo.limit);
    item("needs_value", slo.needs_value);
  });
  io.list("tiers", info.server.cache.tiers, [](auto& item, auto& tier) {
    item("name", tier.name);
    item("capacity_tokens", tier.capacity_tokens);
  });
  io("inclusive", info.server.cache.inclusive);
  io.choice("policy", info.server.cache.policy, policy_names);
  io.list("metrics", info.server.metrics.sources, [](auto& item, auto& source) {
    item("url", source.url);
    item.choice("role", source.role, enum_names<Role>);
  });
  io("metrics_interval_ns", info.server.metrics.interval);
  io("kv_offload", info.server.metrics.kv_offload);
  io("slice_duration_ns", info.slice_duration);
  io("threads", info.threads);
  io("gpus", info.gpus);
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

void list_settings(FieldWriter& io, std::string_view name, auto values) {
  write_settings(io.json.key(name), settings_of(values));
}

void list_settings(FieldReader& io, std::string_view name, auto& values) {
  for (const serving::Setting& setting : settings_of(values)) {
    const Json value = io.object[name][setting.key];
    try {
      if (value) setting.set(value.string() ? std::string(value.text()) : value.dump());
    } catch (const Error&) {
      fail("{}: wrong value", setting.key);
    }
  }
}

void list_simulation(auto& io, auto& simulation) {
  list_settings(io, "deployment", simulation.deployment);
  io.optional_group("step_time", simulation.step_time, [](auto& group, auto& time) {
    group("floor_ms", time.floor_ms);
    group("token_us", time.token_us);
    group("context_ns", time.context_ns);
    group("attention_ns", time.attention_ns);
    group("delay_ms", time.delay_ms);
  });
  io("calibrated_on", simulation.calibrated_on);
  io("fit_error", simulation.fit_error);
  io("outside_calibration", simulation.caveats);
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
    server.flag("stub", info.source, Source::stub);
    server("context_limit", info.server.context_limit);
    server("template_tokens", info.server.template_tokens);
    server("reports_usage", info.server.reports_usage);
    server.or_default("claims_fresh_hits", info.server.claims_fresh_hits);
    server.or_default("engine", info.server.engine.name);
    server.or_default("version", info.server.engine.version);
    server.or_default("settings", info.server.engine.settings);
  });
  list_curve(io, info.plan.capacity_curve);
  io("warnings", info.warnings);
}

void list_end(auto& io, auto& end) {
  io("end_ns", end.time);
  io.choice("reason", end.reason, reason_names);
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
    json.field("format_version", format_version);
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
  read_fields(file, [&](FieldReader& reader) {
    list_info(reader, info);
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
    if (info.gpus == 0U) fail("gpus: wrong value");
    if (info.slice_duration == 0ns) fail("slice_duration_ns: wrong value");
  });
  if (info.plan.shard.count == 1) info.plan.whole = info.plan.selected;  // The file has it once.
  return info;
}

RunEnd read_run_end(const fs::path& file) {
  RunEnd end;
  read_fields(file, [&](FieldReader& reader) { list_end(reader, end); });
  return end;
}

}  // namespace replay
