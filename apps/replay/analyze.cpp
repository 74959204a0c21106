#include <algorithm>
#include <memory>

#include <fmt/format.h>

#include "analyze/analysis_report.hpp"
#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "cache_flags.hpp"
#include "flags.hpp"
#include "output.hpp"

namespace replay {
namespace {

struct AnalyzeArguments {
  TraceOptions trace;
  CacheArguments cache;
  std::optional<uint32_t> chunk_size;
  std::optional<fs::path> html;
  bool json = false;
};

int analyze_trace(const AnalyzeArguments& arguments) {
  const AnalysisOptions options{arguments.cache.options(), arguments.cache.policies,
                                arguments.chunk_size, arguments.cache.kv_bytes_per_token};
  const LoadedTrace loaded = load_trace(arguments.trace);
  loaded.require_sound();
  const Trace& trace = loaded.trace;
  if (const auto row =
          std::ranges::find_if(trace.rows, [&](const Row& one) { return trace.is_literal(one); });
      row != trace.rows.end()) {
    fail(
        "{}:{}: the row brings its own text, whose sharing is unknown without a tokenizer; analyze "
        "a trace with hash_ids",
        loaded.identity.file, row->line);
  }
  loaded.findings.log_remarks();
  const Analysis analysis = analyze(loaded.trace, options);
  for (const TierCounts& tier : analysis.tiers) {
    if (tier.capacity_tokens >= loaded.trace.block_size) continue;
    log::warning(
        fmt::format("the tier {} is smaller than one block of {} tokens, so it holds nothing",
                    tier.name, loaded.trace.block_size));
  }
  if (const auto& file = arguments.html) {
    if (is_foreign_file(*file))
      fail("--html: {} is there and is not one of our pages; choose another name", file->string());
    replace_file(*file, to_html(analysis_page(loaded, analysis)));
  }
  print(arguments.json ? analysis_json(loaded, analysis)
                       : analysis_text(loaded, analysis, output_palette()));
  return exit_valid;
}

}  // namespace

Command analyze_command() {
  const auto arguments = std::make_shared<AnalyzeArguments>();
  const Flags model =
      cache_flags(arguments->cache, "A tier, in tokens: gpu=3M. Repeat it, the nearest first",
                  "lru, slru or lfu (default lru). Several, as lru,slru, are compared") +
      Flags{option("--pin", "CAPACITY",
                   "A first tier that holds the trace's most used blocks for good",
                   arguments->cache.pin, as_text),
            option("--chunk-size", "TOKENS", "Count the prefill rounds of each request",
                   arguments->chunk_size, as_count(1, limits::tokens))};
  return {
      "analyze",
      "Say what a prefix cache could do with a trace, with no server",
      {{"Trace", trace_flags(arguments->trace)},
       {"Shaping", shaping_flags(arguments->trace)},
       {"Cache", model},
       {"Results",
        {option("--html", "FILE", "Also draw the curves, on one page", arguments->html, as_text),
         toggle("--json", "Print the result as JSON", arguments->json)}}},
      "  replay analyze synthetic-enterprise-1h\n"
      "  replay analyze trace.jsonl --tier gpu=3M --tier cpu=20M --tier disk=200M\n"
      "  replay analyze trace.jsonl --kv-bytes-per-token 144KiB --tier gpu=80GB --chunk-size 8192\n"
      "  replay analyze trace.jsonl --policy lru,slru,lfu --pin 200k\n",
      [arguments] { return analyze_trace(*arguments); }};
}

}  // namespace replay
