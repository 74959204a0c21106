#include "report/trace_report.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "math/distribution.hpp"
#include "results/breakdown.hpp"
#include "results/trace_figures.hpp"
#include "results/tree_figures.hpp"
#include "schedule/selection.hpp"
#include "trace/conversations.hpp"

namespace replay {
namespace {

std::string whole(double value) { return format_count(static_cast<uint64_t>(std::llround(value))); }

std::string lengths_text(const TraceFigures& description) {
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

std::string kinds_text(const TraceFigures& description) {
  Table table{{"kind", "rows", "of prompt tokens"}};
  for (const auto& [kind, share] : description.kinds) {
    table.push_back(
        {printable(kind, 40), format_count(share.rows), format_percent(share.share_of_tokens)});
  }
  return format_table(shortened(std::move(table)), 1);
}

std::string describe_trees(const std::vector<TreeFigures>& trees) {
  uint64_t subagents = 0;
  uint64_t streams = 0;
  for (const TreeFigures& tree : trees) {
    subagents += tree.subagents;
    streams += tree.streams;
  }
  return fmt::format("{}, with {} and {}", format_count(trees.size()),
                     count_of(subagents, "sub-agent"), count_of(streams, "stream"));
}

std::string trees_text(const std::vector<TreeFigures>& trees) {
  Table table{{"trace", "requests", "root turns", "sub-agents", "streams", "span", "peak context",
               "ids seen before"}};
  for (const TreeFigures& tree : trees) {
    table.push_back(
        {printable(tree.id, 40), format_count(tree.requests), format_count(tree.root_turns),
         format_count(tree.subagents), format_count(tree.streams), format_clock(tree.span),
         format_count(tree.peak_context),
         format_share(ratio(static_cast<double>(tree.seen_ids), static_cast<double>(tree.ids)))});
  }
  return format_table(shortened(std::move(table)), 1);
}

void write_tree(JsonWriter& json, const TreeFigures& tree) {
  json.field("id", tree.id);
  json.field("requests", tree.requests);
  json.field("subagents", tree.subagents);
  json.field("streams", tree.streams);
  json.field("root_turns", tree.root_turns);
  json.field("span_s", to_seconds(tree.span));
  json.field("input_tokens", tree.input_tokens);
  json.field("output_tokens", tree.output_tokens);
  json.field("peak_context", tree.peak_context);
  json.field("hash_id_count", tree.ids);
  json.field("seen_hash_ids", tree.seen_ids);
}

std::string description_text(const Validation& validation) {
  const LoadedTrace& loaded = validation.loaded;
  const TraceFigures description = trace_figures(loaded.trace, validation.pacing.timing);
  Table facts{{"file", loaded.identity.file},
              {"sha256", describe_pin(loaded.identity)},
              {"rows", describe_load(description.whole)},
              {"block size", describe_block_size(loaded)}};
  const std::vector<TreeFigures> trees = tree_figures(loaded.trace);
  if (!trees.empty()) {
    facts.push_back({"agent trees", describe_trees(trees)});
  } else if (const size_t count = count_conversations(loaded.trace);
             count < loaded.trace.rows.size()) {
    facts.push_back({"conversations", format_count(count)});
  }
  if (validation.selected)
    facts.push_back({"a run sends", describe_load(*validation.selected, validation.pacing)});
  std::string text = format_table(facts, 2) + '\n' + lengths_text(description);
  if (!description.kinds.empty()) text += '\n' + kinds_text(description);
  if (!trees.empty()) text += '\n' + trees_text(trees);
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
  const TraceFigures description =
      validation.readable ? trace_figures(trace, validation.pacing.timing) : TraceFigures();
  const auto if_known = [&](auto value) {
    return validation.readable ? std::optional(value) : std::nullopt;
  };
  json.field("rows", if_known(trace.rows.size()));
  json.field("conversations", if_known(count_conversations(trace)));
  json.field("dropped_rows", if_known(validation.loaded.shaped.dropped_rows));
  json.field("block_size", if_known(trace.block_size));
  json.field("duration_s", if_known(to_seconds(description.whole.last_due)));
  json.field("duration_is_exact", if_known(description.whole.times_known));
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
  if (validation.readable && trace.has_trees())
    json.key("trees").objects(tree_figures(trace),
                              [&](const TreeFigures& tree) { write_tree(json, tree); });
  if (validation.selected) json.field("selected_rows", validation.selected->rows);
}

std::string describe_lanes(const LaneOptions& lanes) {
  const auto cap = [](std::optional<Nanos> time) { return time ? format_duration(*time) : "off"; };
  return fmt::format(
      "{} from {}-{}% into their first trees, a warm-up of {} after the primers, idle caps {} "
      "(a tree) and {} (all)",
      count_of(lanes.count, "lane"), format_plain(100 * lanes.earliest_start),
      format_plain(100 * lanes.latest_start),
      lanes.warmup_duration ? format_duration(*lanes.warmup_duration)
                            : count_of(lanes.warmup_requests, "request") + " a lane",
      cap(lanes.tree_idle_cap), cap(lanes.idle_cap));
}

void describe_timing(const Pacing& pacing, std::vector<std::string>& parts) {
  const uint32_t slots = pacing.concurrency.value_or(1);
  if (pacing.lanes) {
    parts.push_back(describe_lanes(*pacing.lanes));
    if (pacing.speed != 1) parts.push_back("speed " + format_plain(pacing.speed));
    if (pacing.order != Order::trace) parts.emplace_back("traces in a seeded order");
    if (pacing.lanes->as_aiperf_0_12) parts.emplace_back("timed as AIPerf 0.12.0");
    if (pacing.prefixes == Prefixes::shared) parts.emplace_back("no marker");
    return;
  }
  if (pacing.is_closed_loop())
    parts.push_back("a closed loop of " + count_of(slots, "conversation"));
  if (pacing.rate) {
    parts.push_back(fmt::format("{} conversations a second ({})", format_plain(*pacing.rate),
                                name_of(pacing.arrivals)));
  }
  if (pacing.timing == Timing::timestamps || pacing.speed != 1)
    parts.push_back("speed " + format_plain(pacing.speed));
  if (!pacing.is_closed_loop()) {
    const char* unit = pacing.cap_unit == CapUnit::conversations ? "conversations" : "in flight";
    parts.push_back(pacing.concurrency ? fmt::format("at most {} {}", slots, unit) : "no cap");
  }
  if (pacing.ramp) parts.push_back("ramped up over " + format_duration(*pacing.ramp));
  if (pacing.order == Order::shuffled) parts.emplace_back("shuffled");
  if (pacing.order == Order::random) parts.emplace_back("drawn at random");
  if (pacing.loop && pacing.prefixes != Prefixes::synthetic) parts.emplace_back("looping");
  if (pacing.prefixes == Prefixes::per_conversation)
    parts.emplace_back("no prefix shared between conversations");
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

std::string describe_load(const Selection& selected, const Pacing& pacing) {
  const std::string rows = count_of(selected.rows, "row");
  if (!selected.times_known) {
    if (pacing.lanes) return "as many as the lanes get through";
    if (pacing.is_endless() && pacing.prefixes == Prefixes::synthetic)
      return "as many as the server gets through";
    if (pacing.is_endless()) return rows + " a lap, for as many laps as the server gets through";
    return fmt::format("{}{}, at a pace that depends on the server's replies",
                       pacing.duration ? "up to " : "", rows);
  }
  if (selected.length() == 0ns) return rows + ", with no time between them";
  const OfferedLoad offered = offered_load(selected);
  return fmt::format(
      "{} over {}: {} req/s, {} prompt tokens/s", rows, format_duration(selected.length()),
      format_number(offered.requests.value_or(0)), format_number(offered.input_tokens.value_or(0)));
}

std::string describe_seed(const RunInfo& info) {
  const uint64_t schedule_seed = info.load.pacing.seed.value_or(info.seed);
  return schedule_seed == info.seed
             ? std::to_string(info.seed)
             : fmt::format("{}, and {} for the schedule", info.seed, schedule_seed);
}

std::string describe_pacing(const RunInfo& info) {
  std::vector<std::string> parts{std::string(name_of(info.load.body.endpoint)),
                                 info.load.body.stream ? "streamed" : "not streamed"};
  describe_timing(info.load.pacing, parts);
  if (info.load.appends_history && !info.load.trees)
    parts.emplace_back(*info.load.appends_history ? "history appended" : "no history added");
  if (info.load.corpus_sha256)
    parts.push_back(fmt::format("text of the corpus {:.12}", *info.load.corpus_sha256));
  if (info.load.warmup.is_wanted()) parts.emplace_back("after a warm-up");
  if (info.plan.shard.count > 1)
    parts.push_back(fmt::format("shard {}/{}", info.plan.shard.index, info.plan.shard.count));
  parts.push_back(count_of(info.threads, "thread"));
  if (info.merged.shards > 0)
    parts.push_back("in each of " + count_of(info.merged.shards, "shard"));
  return join(parts, ", ");
}

}  // namespace replay
