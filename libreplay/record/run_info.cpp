#include "record/run_info.hpp"

#include <array>

#include "record/fields.hpp"

namespace replay {
namespace {

constexpr auto reason_names =
    std::to_array<std::string_view>({"finished", "interrupted", "stopped_early", "write_failed"});

void list_options(auto& io, auto& info) {
  io("urls", info.urls);
  io("model", info.body.model);
  io.choice("endpoint_type", info.body.endpoint, endpoint_names);
  io("streaming", info.body.stream);
  io("path", info.body.path);
  io("include_usage", info.body.include_usage);
  io("ignore_eos", info.body.ignore_eos);
  io("legacy_max_tokens", info.body.legacy_max_tokens);
  io.list("extra", info.body.extra, [](auto& item, auto& field) {
    item("name", field.name);
    item("json", field.json);
  });
  io("duration_ns", info.pacing.duration);
  io("speed", info.pacing.speed);
  io("concurrency", info.pacing.concurrency);
  io("grace_period_ns", info.pacing.grace_period);
  io("timeout_ns", info.pacing.timeout);
  io.or_default("closed_loop", info.pacing.closed_loop);
  io.or_default("caps_conversations", info.pacing.caps_conversations);
  io("appends_history", info.appends_history);
  io("corpus_sha256", info.corpus_sha256);
  io("warmup_requests", info.warmup.requests);
  io("warmup_duration_ns", info.warmup.duration);
  io("warmup_concurrency", info.warmup.concurrency);
  io.or_default("aiperf_exit_codes", info.aiperf.decide_exit);
  io("scenario", info.aiperf.scenario);
  io("failed_request_threshold", info.aiperf.failed_request_threshold);
  io("min_coverage", info.rules.min_coverage);
  io("stall_ns", info.rules.stall);
  io("max_error_rate", info.rules.max_error_rate);
  io("max_lateness_ns", info.rules.max_lateness);
  io.list("slos", info.rules.slos, [](auto& item, auto& slo) {
    item("kind", slo.kind);
    item.or_default("except_kinds", slo.except_kinds);
    item.choice("metric", slo.metric, metric_tags);
    item("percentile", slo.rank);
    item("limit", slo.limit);
    item("needs_value", slo.needs_value);
  });
  io.list("tiers", info.cache.tiers, [](auto& item, auto& tier) {
    item("name", tier.name);
    item("capacity_tokens", tier.capacity_tokens);
  });
  io("inclusive", info.cache.inclusive);
  io.choice("policy", info.cache.policy, policy_names);
  io.list("metrics", info.metrics.sources, [](auto& item, auto& source) {
    item("url", source.url);
    item.choice("role", source.role, role_names);
  });
  io("metrics_interval_ns", info.metrics.interval);
  io("kv_offload", info.metrics.kv_offload);
  io("slice_duration_ns", info.slice_duration);
  io("threads", info.threads);
}

void list_selection(auto& io, auto& selection) {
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

void list_info(auto& io, auto& info) {
  io("replay_version", info.replay_version);
  io("benchmark_id", info.id);
  io.or_default("command", info.command);
  io("start_ns", info.start);
  io("seed", info.seed);
  io.group("trace", [&](auto& trace) {
    trace("name", info.trace.name);
    trace("file", info.trace.file);
    trace("sha256", info.trace.sha256);
    trace("verified", info.trace.verified);
    trace("block_size", info.block_size);
    trace.or_default("shaping", info.shaped.changes);
    trace.or_default("dropped_rows", info.shaped.dropped_rows);
  });
  io.group("selected", [&](auto& selected) { list_selection(selected, info.selected); });
  io.or_default("shard_index", info.shard.index);
  io.or_default("shard_count", info.shard.count);
  if (info.shard.count > 1)
    io.group("whole", [&](auto& whole) { list_selection(whole, info.whole); });
  io.or_default("merged_shards", info.merged.shards);
  io("start_skew_ns", info.merged.start_skew);
  io.group("options", [&](auto& options) { list_options(options, info); });
  io.group("server", [&](auto& server) {
    server("stub", info.server.is_stub);
    server("context_limit", info.server.context_limit);
    server("template_tokens", info.server.template_tokens);
    server("reports_usage", info.server.reports_usage);
  });
  io.list("capacity_curve", info.capacity_curve, [](auto& item, auto& point) {
    item("capacity_tokens", point.capacity);
    item("hit_tokens", point.hits);
  });
  io("warnings", info.warnings);
}

void list_end(auto& io, auto& end) {
  io("end_ns", end.time);
  io.choice("reason", end.reason, reason_names);
  io("detail", end.detail);
  io("started", end.started);
}

}  // namespace

std::string to_json(const RunInfo& info) {
  return json_document([&](JsonWriter& json) {
    json.field("format_version", format_version);
    FieldWriter writer{json};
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

RunInfo read_run_info(const fs::path& file) {
  RunInfo info;
  read_fields(file, [&](FieldReader& reader) {
    list_info(reader, info);
    if (info.metrics.interval > longest_time) fail("metrics_interval_ns: wrong value");
    for (const Slo& slo : info.rules.slos) {
      if (slo.rank && (slo.rank <= 0.0 || slo.rank > 100.0)) fail("percentile: wrong value");
    }
    if (info.shard.index >= info.shard.count) fail("shard_index: wrong value");
    if (info.slice_duration == 0ns) fail("slice_duration_ns: wrong value");
  });
  return info;
}

RunEnd read_run_end(const fs::path& file) {
  RunEnd end;
  read_fields(file, [&](FieldReader& reader) { list_end(reader, end); });
  return end;
}

}  // namespace replay
