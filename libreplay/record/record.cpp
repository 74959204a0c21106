#include "record/record.hpp"

#include <algorithm>

#include <fmt/compile.h>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json_reader.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

std::string uuid(std::string_view run_id, uint64_t purpose, uint64_t index) {
  const uint64_t high = hash_numbers({hash_text(run_id), purpose, index});
  const uint64_t low = hash_numbers({high});
  // A request needs four of these, and with fmt they were 2% of the CPU at 20,000 req/s.
  std::string text = "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx";
  const auto fill = [&](size_t from, size_t to, uint64_t bits) {
    for (; to > from; bits >>= 4U) text[--to] = std::string_view("0123456789abcdef")[bits & 0xFU];
  };
  fill(0, 8, high >> 32U);
  fill(9, 13, high >> 16U);
  fill(15, 18, high);
  fill(20, 23, low >> 52U);
  fill(24, 36, low);
  return text;
}

/// By StreamKind, as AIPerf calls them.
constexpr auto source_kinds =
    std::to_array<std::string_view>({"weka_main", "weka_flat", "weka_subagent"});

void write_tree_place(JsonWriter& json, const TreePlace& place, const std::string& root_id) {
  const bool is_root = place.kind == StreamKind::root;
  json.field("source_trace_id", place.trace);
  json.field("source_outer_idx", place.outer_index);
  json.field_if("source_inner_idx", place.inner_index);
  json.field("source_kind", source_kinds.at(static_cast<size_t>(place.kind)));
  json.field("agent_depth", is_root ? 0 : 1);
  json.field("root_correlation_id", root_id);
  if (!is_root) json.field("parent_correlation_id", root_id);
  json.field_if("lane", place.lane);
  json.field("stream_num", place.stream);
  json.field("tree_requests", place.tree_requests);
  json.field("message_count", place.message_count);
  json.field("hash_id_count", place.ids);
  json.field("seen_hash_ids", place.seen_ids);
}

void write_metadata(JsonWriter& json, const Record& record, std::string_view run_id) {
  json.field("session_num", record.index);
  json.field("x_request_id", request_id(run_id, record.index));
  json.field("x_correlation_id",
             correlation_id(run_id, record.conversation, record.tree ? record.tree->stream : 0));
  json.field("conversation_id", conversation_id(record));
  json.field("turn_index", record.turn);
  const Nanos lateness = from_ms(record.metrics[Metric::lateness].value_or(0));
  json.field("credit_issued_ns", record.start - lateness);
  json.field("request_start_ns", record.start);
  json.field_if("request_ack_ns", record.headers);
  json.field("request_end_ns", record.end);
  json.field("benchmark_phase", record.warmup ? "warmup" : "profiling");
  json.field("was_cancelled", record.outcome() == Outcome::cancelled);

  if (record.tree)
    write_tree_place(json, *record.tree, correlation_id(run_id, record.conversation));
  json.field("trace_line", record.trace_line);
  json.field("conversation_num", record.conversation);
  if (record.lap > 0) json.field("lap", record.lap);
  if (!record.kind.empty()) json.field("kind", record.kind);
  if (!record.model.empty()) json.key("model").raw(record.model);
  json.field_if("due_ns", record.due);
  json.field("outcome", name_of(record.outcome()));
  json.field("input_length", record.input_length);
  if (record.length_guessed) json.field("input_length_guessed", true);
  if (record.output_length > 0) json.field("output_length", record.output_length);
  json.field_if("prefix_from", record.prefix_from);
  if (const auto& miss = record.miss) {
    json.key("cache_miss").object([&] {
      json.field("reason", name_of(miss->reason));
      json.field("tokens", miss->tokens);
      json.field_if("place", miss->place);
    });
  }
  if (record.url_index > 0) json.field("url_index", record.url_index);
  if (record.first_read_chunks > 1) json.field("first_read_chunks", record.first_read_chunks);
  if (record.late_chunks > 0) json.field("late_chunks", record.late_chunks);
  if (record.generated_length > 0) json.field("generated_length", record.generated_length);
  if (record.own_text_length > 0) json.field("own_text_length", record.own_text_length);
  if (record.untimed_tokens > 0) json.field("untimed_tokens", record.untimed_tokens);
  if (record.doubted_tokens > 0) json.field("doubted_tokens", record.doubted_tokens);
  if (record.hidden_tokens > 0) json.field("hidden_tokens", record.hidden_tokens);
  if (record.own_output_rule != LengthRule::exact)
    json.field("output_rule", name_of(record.own_output_rule));
  if (record.simulated) json.field("simulated", true);
  if (record.resent) json.field("resent", true);
  if (record.estimated) json.field("estimated", true);
  if (record.was_spread) json.field("spread", true);
  if (record.garbled) json.field("garbled", true);
  // Not among the metrics, where a script would count them as those of a success.
  if (record.failure && !record.chunks.empty()) json.field("partial_chunks_ns", record.chunks);
}

void write_metric(JsonWriter& json, const Naming& name, const auto& write_value) {
  json.key(name.tag).object([&] {
    json.key("value");
    write_value();
    json.field("unit", name.unit);
  });
}

void write_metrics(JsonWriter& json, const Record& record) {
  for (const Metric metric : all_metrics) {
    const auto value = record.metrics[metric];
    if (!value) continue;
    const Naming& name = naming(metric);
    write_metric(json, name, [&] {
      if (name.unit == "tokens" || name.unit == "steps") {
        json.value(std::llround(*value));
      } else {
        json.value(*value);
      }
    });
  }
  const auto& chunks = record.chunks;
  if (record.failure || chunks.size() < 2) return;
  write_metric(json, chunk_gaps, [&] { json.gaps_in_ms(chunks); });
}

/// Up to the year 2116, so that no sum of two overflows.
std::optional<Nanos> as_time(Json value, std::string_view field) {
  if (!value) return std::nullopt;
  const double rough = value.number().value_or(-1);
  if (rough < 0 || rough > 0x1p62) fail("{}: not a time in nanoseconds", field);
  return Nanos(value.integer().value_or(static_cast<int64_t>(rough)));
}

Nanos required_time(Json metadata, std::string_view field) {
  const auto time = as_time(metadata[field], field);
  if (!time) fail("{}: missing", field);
  return *time;
}

uint32_t as_count(Json value) {
  return static_cast<uint32_t>(std::clamp(value.number().value_or(0), 0.0, 4e9));
}

uint64_t as_index(Json value) {
  return static_cast<uint64_t>(std::clamp(value.number().value_or(0), 0.0, 0x1p53));
}

std::shared_ptr<const TreePlace> read_tree_place(Json metadata) {
  const auto* kind = std::ranges::find(source_kinds, metadata["source_kind"].text());
  if (kind == source_kinds.end()) return nullptr;
  const auto count_if_given = [&](std::string_view key) {
    return metadata[key] ? std::optional(as_count(metadata[key])) : std::nullopt;
  };
  return std::make_shared<const TreePlace>(
      TreePlace{.trace = printable(metadata["source_trace_id"].text(), 250),
                .kind = static_cast<StreamKind>(kind - source_kinds.begin()),
                .stream = as_count(metadata["stream_num"]),
                .outer_index = as_count(metadata["source_outer_idx"]),
                .inner_index = count_if_given("source_inner_idx"),
                .lane = count_if_given("lane"),
                .tree_requests = as_count(metadata["tree_requests"]),
                .message_count = as_count(metadata["message_count"]),
                .ids = as_count(metadata["hash_id_count"]),
                .seen_ids = as_count(metadata["seen_hash_ids"])});
}

std::optional<Miss> read_miss(Json miss) {
  const auto reason = enum_named<MissReason>(miss["reason"].text());
  if (!reason) return std::nullopt;
  return Miss{*reason, as_count(miss["tokens"]),
              miss["place"] ? std::optional(as_count(miss["place"])) : std::nullopt};
}

Failure read_failure(Json error, bool was_cancelled) {
  Failure failure{
      .message = printable(error.string().value_or(error["message"].text()), limits::error_bytes),
      .type = printable(error["type"].text(), 200)};
  if (error["code"].number()) failure.code = static_cast<int>(as_count(error["code"]) % 100'000);
  if (const auto cause = enum_named<Cause>(error["cause"].text())) {
    failure.cause = *cause;
  } else if (was_cancelled) {
    failure.cause = Cause::cancelled;
  } else if (failure.code) {
    failure.cause = Cause::http_status;
  }
  return failure;
}

void read_metrics(Json metrics, Record& record) {
  metrics.for_each_field([&](std::string_view tag, Json metric) {
    const auto* name = std::ranges::find(metric_table, tag, &Naming::tag);
    if (name == metric_table.end()) return;
    const auto value = metric["value"].number();
    if (!value && (metric["value"] || !metric.is_object())) fail("{}: has no numeric value", tag);
    record.metrics.set(static_cast<Metric>(name - metric_table.begin()), value);
  });
  Nanos time{};
  const auto add_chunk = [&](double ms) {
    const bool is_a_gap = ms >= 0 && ms <= to_ms(longest_time);
    if (is_a_gap) time += from_ms(ms);
    if (!is_a_gap || time > longest_time) fail("a token's time is out of range");
    record.chunks.push_back(time);
  };
  const auto ttft = record.metrics[Metric::ttft];
  if (!ttft) return;
  add_chunk(*ttft);
  metrics[chunk_gaps.tag]["value"].for_each_item([&](Json gap) {
    const auto ms = gap.number();
    if (!ms) fail("{}: holds something other than numbers", chunk_gaps.tag);
    add_chunk(*ms);
  });
}

}  // namespace

std::string request_id(std::string_view run_id, uint64_t index) { return uuid(run_id, 0, index); }

std::string correlation_id(std::string_view run_id, uint32_t conversation, uint32_t stream) {
  return uuid(run_id, 1, (uint64_t{stream} << 32U) | conversation);
}

std::string conversation_id(const Record& record) {
  return record.session.empty() ? fmt::format(FMT_COMPILE("session_{:06}"), record.index)
                                : record.session;
}

std::string warmup_id(std::string_view run_id) { return fmt::format("{}-warmup", run_id); }

void write_failure(JsonWriter& json, const Failure& failure) {
  json.object([&] {
    json.field_if("code", failure.code);
    json.field("type", failure.type_name());
    json.field("message", failure.message);
    json.field("cause", name_of(failure.cause));
  });
}

void write_record(std::string& out, const Record& record, std::string_view run_id) {
  JsonWriter json(out);
  json.object([&] {
    json.key("metadata").object([&] {
      if (record.warmup && !record.lane()) {
        write_metadata(json, record, warmup_id(run_id));
      } else {
        write_metadata(json, record, run_id);
      }
    });
    json.key("metrics").object([&] { write_metrics(json, record); });
    if (record.failure) write_failure(json.key("error"), *record.failure);
  });
  out += '\n';
}

std::optional<Record> read_record(Json line) {
  const Json metadata = line["metadata"];
  if (!metadata.is_object()) fail("metadata: missing");
  if (metadata["benchmark_phase"].string().value_or("profiling") != "profiling")
    return std::nullopt;
  Record record{
      .index = as_index(metadata["session_num"]),
      .trace_line = as_count(metadata["trace_line"]),
      .input_length = as_count(metadata["input_length"]),
      .output_length = as_count(metadata["output_length"]),
      .url_index = as_count(metadata["url_index"]),
      .conversation = as_count(metadata["conversation_num"]),
      .turn = as_count(metadata["turn_index"]),
      .lap = as_count(metadata["lap"]),
      .first_read_chunks = as_count(metadata["first_read_chunks"]),
      .late_chunks = as_count(metadata["late_chunks"]),
      .generated_length = as_count(metadata["generated_length"]),
      .own_text_length = as_count(metadata["own_text_length"]),
      .untimed_tokens = as_count(metadata["untimed_tokens"]),
      .hidden_tokens = as_count(metadata["hidden_tokens"]),
      .doubted_tokens = as_count(metadata["doubted_tokens"]),
      .own_output_rule =
          enum_named<LengthRule>(metadata["output_rule"].text()).value_or(LengthRule::exact),
      .resent = metadata["resent"].boolean() == true,
      .simulated = metadata["simulated"].boolean() == true,
      .was_spread = metadata["spread"].boolean() == true,
      .length_guessed = metadata["input_length_guessed"].boolean() == true,
      .estimated = metadata["estimated"].boolean() == true,
      .garbled = metadata["garbled"].boolean() == true,
      .kind = printable(metadata["kind"].text(), limits::kind_bytes),
      .model = metadata["model"] ? metadata["model"].dump() : "",
      .session = printable(metadata["conversation_id"].text(), 450),
      .tree = read_tree_place(metadata),
      .due = as_time(metadata["due_ns"], "due_ns"),
      .start = required_time(metadata, "request_start_ns"),
      .headers = as_time(metadata["request_ack_ns"], "request_ack_ns"),
      .end = required_time(metadata, "request_end_ns"),
  };
  if (record.tree && record.kind.empty())
    record.kind = agent_kinds.at(kind_number(record.tree->kind));
  if (const Json source = metadata["prefix_from"]) record.prefix_from = as_index(source);
  record.miss = read_miss(metadata["cache_miss"]);
  if (record.end < record.start) fail("request_end_ns: before request_start_ns");
  read_metrics(line["metrics"], record);
  const bool was_cancelled = metadata["was_cancelled"].boolean() == true;
  if (line["error"] || was_cancelled) {
    record.failure = read_failure(line["error"], was_cancelled);
    record.chunks.clear();
    metadata["partial_chunks_ns"].for_each_item([&](Json time) {
      record.chunks.push_back(
          std::min(as_time(time, "partial_chunks_ns").value_or(0ns), record.end - record.start));
    });
  }
  return record;
}

}  // namespace replay
