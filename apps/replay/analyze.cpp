#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cache_flags.hpp"
#include "drive/workload.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/analysis/analysis_report.hpp"

namespace replay {
namespace {

struct AnalyzeArguments {
  WorkloadOptions workload;
  CacheArguments cache;
  std::optional<uint32_t> chunk_size;
  std::optional<fs::path> html;
  bool json = false;
};

/// An earlier page is replaced with no flag, as it can be made again. Any other content is kept.
bool holds_other_than_a_page(const fs::path& file) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return false;
  const std::string start(File::open(file).read().substr(0, 200));
  return !start.empty() && !contains(start, page_signature);
}

int analyze_trace(const AnalyzeArguments& arguments) {
  const auto bytes = arguments.cache.kv_bytes();
  const CacheOptions cache = arguments.cache.options(bytes);
  if (bytes && !bytes->working.empty()) {
    log::notice(fmt::format("a token takes {} bytes of KV cache: {}",
                            format_count(bytes->per_token), bytes->working));
  }
  const auto [loaded, pacing] = prepare_workload(arguments.workload);
  const Analysis analysis =
      analyze(loaded, {cache, arguments.cache.policies, arguments.chunk_size,
                       bytes ? std::optional(bytes->per_token) : std::nullopt, pacing});
  const Output output{.page = analysis_page(loaded, analysis),
                      .json = analysis_json(loaded, analysis),
                      .logs_page = false};
  if (const auto& file = arguments.html) {
    if (holds_other_than_a_page(*file))
      fail("--html: {} is there and is not one of our pages; choose another name", file->string());
    replace_file(*file, to_html(output.page));
  }
  publish(output, arguments.json);
  return exit_valid;
}

}  // namespace

Command analyze_command() {
  const auto arguments = std::make_shared<AnalyzeArguments>();
  const Flags model =
      cache_flags(arguments->cache,
                  "A cache tier and its size, such as gpu=3M (tokens) or gpu=60GB. Repeat it for "
                  "further tiers, the fastest first",
                  "The eviction policy: lru, slru or lfu (default lru). A list such as lru,slru "
                  "compares them") +
      Flags{option("--pin", "CAPACITY",
                   "Add a first tier of this size, which holds the trace's most used blocks and "
                   "never evicts",
                   arguments->cache.pin, as_text),
            option("--chunk-size", "TOKENS",
                   "Count the steps that each prefill takes, at this many tokens a step",
                   arguments->chunk_size, as_count(1, limits::tokens))};
  return {"analyze",
          "Say what a prefix cache could save on a trace, and recommend a size",
          {{"Trace", trace_flags(arguments->workload.trace)},
           {"Synthetic load", synthetic_flags(arguments->workload.trace)},
           {"Shaping", shaping_flags(arguments->workload) +
                           Flags{concurrency_flag(arguments->workload.pacing)}},
           {"Agent trees", agent_flags(arguments->workload)},
           {"Cache", model},
           {"Results",
            {option("--html", "FILE", "Also write a report with charts to this file",
                    arguments->html, as_text),
             toggle("--json", "Print the result as JSON", arguments->json)}}},
          "  replay analyze synthetic-enterprise-1h\n"
          "  replay analyze trace.jsonl --tier gpu=3M --tier cpu=20M --tier disk=200M\n"
          "  replay analyze trace.jsonl --model-config Qwen3-8B/config.json --tier gpu=60GB\n"
          "  replay analyze trace.jsonl --policy lru,slru,lfu --pin 200k\n",
          [arguments] { return analyze_trace(*arguments); }};
}

}  // namespace replay
