#include <fmt/format.h>

#include "base/log.hpp"
#include "base/system.hpp"
#include "command.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "proxy/recording.hpp"

namespace replay {
namespace {

struct RecordArguments {
  RecordOptions options;
  RunSpec described;  // Its label and its GPUs.
  bool json = false;
};

int record(const RecordArguments& arguments) {
  RecordOptions options = arguments.options;
  options.label = arguments.described.label;
  options.gpus = arguments.described.gpus;
  FinishedRun finished =
      record_traffic(options, [&](const std::string& url, const fs::path& folder) {
        print(url + '\n');
        log::info(
            fmt::format("Recording what goes to {0} in {1}. Point a client at the proxy, and press "
                        "Ctrl-C when done:\n"
                        "  export OPENAI_BASE_URL={2}{3} ANTHROPIC_BASE_URL={2}",
                        options.upstream.shown(), folder.string(), url,
                        contains(options.upstream.path, "/v1") ? "" : "/v1"));
      });
  release_free_memory();
  const Results results = sum_up(finished);
  if (!report_finished(finished, {}, results, arguments.json)) return exit_invalid;
  if (results.front().summary.rows.succeeded > 0)
    log::info(fmt::format("Replay it with `replay run {} --url URL`.",
                          shell_word(finished.folder.path / run_file::trace)));
  return exit_code_of(results);
}

}  // namespace

Command record_command() {
  const auto arguments = std::make_shared<RecordArguments>();
  RecordOptions& options = arguments->options;
  const Flags proxy{
      required(option("--upstream", "URL", "The server that all requests go to", options.upstream,
                      parse_url)),
      option("--port", "N", "The port to listen on (default: a free one)", options.port,
             parse_port),
      option("--host", "ADDRESS", "The address to listen on (default 127.0.0.1)", options.host,
             parse_text),
      option("--ca-file", "FILE", "Trust the authorities in this PEM file for an https upstream",
             options.tls.ca_file, parse_text),
      toggle("--insecure", "Do not check the upstream's certificate", options.tls.insecure)};
  const Flags results{
      option("-o,--out", "DIR", "The folder to write to (default: a new one under artifacts/)",
             options.output.folder, parse_text),
      toggle("--overwrite", "Replace a run that the folder holds", options.output.overwrite),
      toggle("--json", "Print the summary as JSON, after the line with the URL", arguments->json)};
  return {"record",
          "Record live traffic through a proxy, as a run and a trace, and say why the cache missed",
          {{"The proxy", proxy},
           {"Results", results + setting_flags(arguments->described, {"--label", "--gpus"})}},
          "  replay record --upstream http://HOST:8000 --out monday\n"
          "  replay record --upstream https://api.anthropic.com --port 8080 --out agent\n",
          [arguments] { return record(*arguments); }};
}

}  // namespace replay
