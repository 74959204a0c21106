#include "report/trace_report.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "dispatch/schedule.hpp"
#include "math/distribution.hpp"
#include "trace/conversations.hpp"

namespace replay {
namespace {

struct KindShare {
  uint64_t rows = 0;
  uint64_t input_tokens = 0;
};

struct Description {
  Selection whole;
  std::optional<Distribution> input;
  std::optional<Distribution> output;  // Of the rows that have a limit.
  std::map<std::string, KindShare> kinds;
};

Description describe(const Trace& trace) {
  Description description{.whole = select_rows(trace, {})};
  std::vector<double> inputs;
  std::vector<double> outputs;
  std::vector<KindShare> shares(trace.kinds.size());
  for (const Row& row : trace.rows) {
    inputs.push_back(row.prompt_length());
    if (row.output_length > 0) outputs.push_back(row.output_length);
    ++shares[row.kind].rows;
    shares[row.kind].input_tokens += row.prompt_length();
  }
  description.input = distribution_of(std::move(inputs));
  description.output = distribution_of(std::move(outputs));
  if (trace.kinds == std::vector<std::string>{""}) return description;
  for (size_t i = 0; i < shares.size(); ++i) {
    if (shares[i].rows > 0) description.kinds.emplace(kind_label(trace.kinds[i]), shares[i]);
  }
  return description;
}

std::string whole(double value) { return format_count(static_cast<uint64_t>(std::llround(value))); }

std::string lengths_text(const Description& description) {
  Table table{{"tokens", "p50", "p90", "p99", "max", "total"}};
  const auto add = [&](const char* label, const std::optional<Distribution>& lengths) {
    if (!lengths) return;
    table.push_back({label, whole(lengths->percentile(50)), whole(lengths->percentile(90)),
                     whole(lengths->percentile(99)), whole(lengths->max), whole(lengths->sum)});
  };
  add("input", description.input);
  add("output", description.output);
  return format_table(table, 1);
}

std::string kinds_text(const Description& description) {
  Table table{{"kind", "rows", "of prompt tokens"}};
  for (const auto& [kind, share] : description.kinds) {
    table.push_back({printable(kind, 40), format_count(share.rows),
                     format_percent(static_cast<double>(share.input_tokens) /
                                    static_cast<double>(description.whole.input_tokens))});
  }
  return format_table(shortened(std::move(table)), 1);
}

std::string description_text(const Validation& validation) {
  const LoadedTrace& loaded = validation.loaded;
  const Description description = describe(loaded.trace);
  Table facts{{"file", loaded.identity.file},
              {"sha256", describe_pin(loaded.identity)},
              {"rows", describe_load(description.whole)},
              {"block size", describe_block_size(loaded)}};
  if (const size_t count = count_conversations(loaded.trace); count < loaded.trace.rows.size()) {
    facts.push_back({"conversations", format_count(count)});
  }
  if (validation.selected) facts.push_back({"a run sends", describe_load(*validation.selected)});
  std::string text = format_table(facts, 2) + '\n' + lengths_text(description);
  if (!description.kinds.empty()) text += '\n' + kinds_text(description);
  return text;
}

void write_lengths(JsonWriter& json, const std::optional<Distribution>& lengths) {
  json.object_or_null(lengths, [&](const Distribution& known) {
    for (const int rank : {50, 90, 99})
      json.field(fmt::format("p{}", rank), known.percentile(rank));
    json.field("max", known.max);
  });
}

void write_description(JsonWriter& json, const Validation& validation) {
  const Trace& trace = validation.loaded.trace;
  const Description description = validation.readable ? describe(trace) : Description();
  const auto if_known = [&](auto value) {
    return validation.readable ? std::optional(value) : std::nullopt;
  };
  json.field("rows", if_known(trace.rows.size()));
  json.field("conversations", if_known(count_conversations(trace)));
  json.field("dropped_rows", if_known(validation.loaded.shaped.dropped_rows));
  json.field("block_size", if_known(trace.block_size));
  json.field("duration_s", if_known(to_seconds(trace.span())));
  json.field("input_tokens", if_known(description.whole.input_tokens));
  json.field("output_tokens",
             if_known(std::llround(description.output.value_or(Distribution()).sum)));
  write_lengths(json.key("input_length"), description.input);
  write_lengths(json.key("output_length"), description.output);
  json.key("kinds").object([&] {
    for (const auto& kind : description.kinds) {
      json.key(kind.first).object([&] {
        json.field("rows", kind.second.rows);
        json.field("input_tokens", kind.second.input_tokens);
      });
    }
  });
  if (validation.selected) json.field("selected_rows", validation.selected->rows);
}

}  // namespace

std::string validation_text(const Validation& validation, Palette palette) {
  const LoadedTrace& loaded = validation.loaded;
  const Findings& findings = loaded.findings;
  std::string text;
  if (findings.fault_count == 0) {
    text = fmt::format("{}  {}\n", palette.paint("VALID", Colour::green), loaded.identity.name);
  } else {
    text = fmt::format("{}  {}: {}\n\n{}\n", palette.paint("INVALID", Colour::red),
                       loaded.identity.name,
                       count_of(findings.fault_count, validation.readable ? "objection" : "fault"),
                       findings.list_faults(loaded.identity.file));
  }
  return validation.readable ? text + '\n' + description_text(validation) : text;
}

std::string validation_json(const Validation& validation) {
  const LoadedTrace& loaded = validation.loaded;
  return json_document([&](JsonWriter& json) {
    json.field("valid", loaded.findings.fault_count == 0);
    json.field("name", loaded.identity.name);
    json.field("sha256", unless_empty(loaded.identity.sha256));
    json.field("verified", loaded.identity.verified);
    write_description(json, validation);
    json.field("error_count", loaded.findings.fault_count);
    json.key("errors").objects(loaded.findings.faults, [&](const Fault& fault) {
      json.field("line", fault.line > 0 ? std::optional(fault.line) : std::nullopt);
      json.field("field", unless_empty(fault.field));
      json.field("message", (fault.field.empty() ? "" : fault.field + ": ") + fault.message);
    });
    json.field("warnings", loaded.findings.warnings);
    json.field("notices", loaded.findings.notices);
  });
}

std::string describe_pin(const TraceIdentity& identity) {
  return fmt::format("{} ({})", identity.sha256, identity.verified ? "verified" : "not pinned");
}

std::string describe_block_size(const LoadedTrace& loaded) {
  return fmt::format("{} ({})", count_of(loaded.trace.block_size, "token"),
                     loaded.block_size_origin);
}

std::string describe_load(const Selection& selected) {
  const std::string rows = count_of(selected.rows, "row");
  const double seconds = to_seconds(selected.length());
  if (seconds == 0) return rows + ", with no time between them";
  return fmt::format("{} over {}: {} req/s, {} prompt tokens/s", rows,
                     format_duration(selected.length()),
                     format_number(static_cast<double>(selected.rows) / seconds),
                     format_number(static_cast<double>(selected.input_tokens) / seconds));
}

std::string describe_pacing(const RunInfo& info) {
  const Pacing& pacing = info.pacing;
  std::vector<std::string> parts{std::string(name_of(info.body.endpoint)),
                                 info.body.stream ? "streamed" : "not streamed"};
  if (pacing.closed_loop) {
    parts.push_back(fmt::format("a closed loop of {}",
                                count_of(pacing.concurrency.value_or(1), "conversation")));
  } else {
    parts.push_back(fmt::format("speed {}", pacing.speed));
    parts.push_back(pacing.concurrency
                        ? fmt::format("at most {} {}", *pacing.concurrency,
                                      pacing.caps_conversations ? "conversations" : "in flight")
                        : "no cap");
  }
  if (info.appends_history)
    parts.emplace_back(*info.appends_history ? "history appended" : "no history added");
  if (info.corpus_sha256)
    parts.push_back(fmt::format("text of the corpus {:.12}", *info.corpus_sha256));
  if (info.warmup.requests || info.warmup.duration) parts.emplace_back("after a warm-up");
  if (info.shard.count > 1)
    parts.push_back(fmt::format("shard {}/{}", info.shard.index, info.shard.count));
  parts.push_back(count_of(info.threads, "thread"));
  if (info.merged.shards > 0)
    parts.push_back("in each of " + count_of(info.merged.shards, "shard"));
  return join(parts, ", ");
}

}  // namespace replay
