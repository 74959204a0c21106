#include <memory>

#include "analyze/analysis_report.hpp"
#include "base/error.hpp"
#include "base/limits.hpp"
#include "cache_flags.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "run/workload.hpp"

namespace replay {
namespace {

struct AnalyzeArguments {
  WorkloadOptions workload;
  CacheArguments cache;
  std::optional<uint32_t> chunk_size;
  std::optional<fs::path> html;
  bool json = false;
};

int analyze_trace(const AnalyzeArguments& arguments) {
  const CacheOptions cache = arguments.cache.options();
  const auto [loaded, pacing] = prepare_workload(arguments.workload);
  const Analysis analysis = analyze(loaded, {cache, arguments.cache.policies, arguments.chunk_size,
                                             arguments.cache.kv_bytes_per_token, pacing});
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
      {{"Trace", trace_flags(arguments->workload.trace)},
       {"Synthetic load", synthetic_flags(arguments->workload.trace)},
       {"Shaping",
        shaping_flags(arguments->workload) + Flags{concurrency_flag(arguments->workload.pacing)}},
       {"Agent trees", agent_flags(arguments->workload)},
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
