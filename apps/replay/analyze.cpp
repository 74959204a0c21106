#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "drive/workload.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/analysis/analysis_report.hpp"

namespace replay {
namespace {

struct AnalyzeArguments {
  RunSpec spec;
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
  const RunSpec& spec = arguments.spec;
  refuse_unused(spec, in_analyze);
  const auto& bytes = spec.cache.token;
  const CacheOptions cache = spec.cache.options();
  if (bytes && !bytes->working.empty()) {
    log::notice(fmt::format("a token takes {} bytes of KV cache: {}",
                            format_count(bytes->per_token), bytes->working));
  }
  const auto [loaded, pacing] = prepare_workload(spec);
  const Analysis analysis =
      analyze(loaded, {cache, spec.cache.policies, arguments.chunk_size,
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
  std::vector<FlagGroup> groups = setting_flags(arguments->spec, in_analyze);
  groups.push_back({"Results",
                    {option("--chunk-size", "TOKENS",
                            "Count the steps that each prefill takes, at this many tokens a step",
                            arguments->chunk_size, as_count(1, limits::tokens)),
                     option("--html", "FILE", "Also write a report with charts to this file",
                            arguments->html, parse_text),
                     toggle("--json", "Print the result as JSON", arguments->json)}});
  return {"analyze",
          "Say what a prefix cache could save on a trace, and recommend a size",
          std::move(groups),
          "  replay analyze synthetic-enterprise-1h\n"
          "  replay analyze trace.jsonl --tier gpu=3M --tier cpu=20M --tier disk=200M\n"
          "  replay analyze trace.jsonl --model-config Qwen3-8B/config.json --tier gpu=60GB\n"
          "  replay analyze trace.jsonl --policy lru,slru,lfu --pin 200k\n",
          [arguments] { return analyze_trace(*arguments); },
          {"TRACE", "--tier", "--model-config", "--kv-bytes-per-token", "--policy", "--pin",
           "--block-size", "--html", "--json"}};
}

}  // namespace replay
