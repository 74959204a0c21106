#include "report/trace_report.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "math/distribution.hpp"
#include "report/exports.hpp"
#include "report/setup.hpp"
#include "results/trace_figures.hpp"
#include "schedule/selection.hpp"
#include "trace/conversations.hpp"

namespace replay {
namespace {

std::string whole(double value) { return format_count(static_cast<uint64_t>(std::llround(value))); }

Grid lengths_grid(const TraceFigures& description) {
  Grid grid{.heading = {"tokens", "p50", "p90", "p99", "max", "total"}};
  const auto add = [&](const char* label, const std::optional<Distribution>& lengths) {
    if (!lengths) return;
    grid.rows.push_back({label, whole(lengths->percentile(50)), whole(lengths->percentile(90)),
                         whole(lengths->percentile(99)), whole(lengths->max), whole(lengths->sum)});
  };
  add("input", description.input);
  add("output", description.output);
  return grid;
}

Grid kinds_grid(const TraceFigures& description) {
  Grid grid{.heading = {"kind", "rows", "of prompt tokens"}};
  for (const auto& [kind, share] : description.kinds) {
    grid.rows.push_back({kind, format_count(share.rows), format_percent(share.share_of_tokens)});
  }
  grid.rows = first_rows(std::move(grid.rows), 20);
  return grid;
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

Grid trees_grid(const std::vector<TreeFigures>& trees) {
  Grid grid{.heading = {"trace", "requests", "root turns", "sub-agents", "streams", "span",
                        "peak context", "ids seen before"}};
  for (const TreeFigures& tree : trees) {
    grid.rows.push_back(
        {tree.id, format_count(tree.requests), format_count(tree.root_turns),
         format_count(tree.subagents), format_count(tree.streams), format_clock(tree.span),
         format_count(tree.peak_context),
         format_share(ratio(static_cast<double>(tree.seen_ids), static_cast<double>(tree.ids)))});
  }
  grid.rows = first_rows(std::move(grid.rows), 20);
  return grid;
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

void add_description(const Validation& validation, Section& section) {
  const LoadedTrace& loaded = validation.loaded;
  const TraceFigures description = trace_figures(loaded.trace, validation.pacing.timing);
  std::vector<GridRow> facts{{"file", loaded.identity.file},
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
  section.add(Grid{.rows = std::move(facts), .text_columns = 2});
  section.add(lengths_grid(description));
  section.add(kinds_grid(description));
  section.add(trees_grid(trees));
}

void write_lengths(JsonWriter& json, const std::optional<Distribution>& lengths) {
  json.object_or_null(lengths, [&](const Distribution& known) {
    write_percentiles(json, known, std::array{50, 90, 99});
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

}  // namespace

Page validation_page(const Validation& validation) {
  const TraceIdentity& trace = validation.loaded.identity;
  const Findings& findings = validation.loaded.findings;
  Section section{.shown = Shown::everywhere};
  if (findings.fault_count == 0) {
    section.add(Banner{Tone::good, "VALID", trace.name});
  } else {
    const char* noun = validation.readable ? "objection" : "fault";
    section.add(
        Banner{Tone::bad, "INVALID", trace.name + ": " + count_of(findings.fault_count, noun)});
    section.add(Code{findings.list_faults(trace.file)});
  }
  if (validation.readable) add_description(validation, section);
  return {.title = trace.name, .sections = {std::move(section)}};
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

}  // namespace replay
