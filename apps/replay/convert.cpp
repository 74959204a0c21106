#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/conversion_report.hpp"

namespace replay {
namespace {

struct ConvertArguments {
  std::vector<fs::path> logs;
  ConvertOptions options;
  OutputFile out{"-"};
  bool shapes_arrivals = false;
  bool json = false;
};

ConvertOptions::Turns as_turns(std::string_view text) {
  if (const auto turns = enum_named<ConvertOptions::Turns>(text)) return *turns;
  fail("{} is not a way to find turns; use session, prefix or none", in_quotes(text));
}

LogFile log_file(const fs::path& path) {
  return {path == "-" ? "(standard input)" : path.string(), [path]() -> Pieces {
            return [file = std::make_shared<File>(File::open(path))] { return file->read(); };
          }};
}

int convert(const ConvertArguments& arguments) {
  const ConvertOptions& options = arguments.options;
  if (arguments.json && arguments.out.path == "-")
    fail("--json and the trace would both go to standard output; give the trace a file with -o");
  if (arguments.shapes_arrivals && !options.rate)
    fail("--arrivals and --seed need --rate, the conversations to begin each second");
  std::vector<LogFile> logs;
  for (const fs::path& path : arguments.logs) {
    if (is_folder(path)) fail("{0} is a folder; name its files, as in {0}/*", path.string());
    logs.push_back(log_file(path));
  }
  Conversion conversion;
  const auto produce = [&](const WriteText& write) {
    conversion = convert_logs(logs, options, write);
  };
  arguments.out.path == "-" ? produce(print) : write_output(arguments.out, produce);
  log::info(trim(to_text(conversion_page(conversion, options), {})));
  conversion.findings.log_remarks();
  if (conversion.findings.fault_count > 0)
    log::warning("these rows were left out:\n" + conversion.findings.list_faults(""));
  if (arguments.json) print(conversion_json(conversion));
  return exit_valid;
}

}  // namespace

Command convert_command() {
  const auto arguments = std::make_shared<ConvertArguments>();
  ConvertOptions& options = arguments->options;
  bool& shapes_arrivals = arguments->shapes_arrivals;
  const Flags reading{
      required(repeatable({"LOG", "LOG",
                           "The log: JSON or CSV, compressed or not, or - for standard input. "
                           "Several files are read as one log",
                           [&logs = arguments->logs](std::string_view text) {
                             logs.emplace_back(parse_text(text));
                           }})),
      repeatable({"--map", "FIELD=PATH",
                  "Where a field stands in the log's rows, as in input_length=usage.prompt_tokens. "
                  "The main fields are timestamp, input_length, output_length, prompt, response, "
                  "session_id, kind and status. Repeatable",
                  [&](std::string_view text) { options.map.set(text); }}),
      option("--time-unit", "UNIT",
             "The unit of numeric times: s, ms, us, ns or d (default: by the field's name, or as "
             "Unix time)",
             options.time_unit, parse_time_unit),
      option("--model", "NAME", "Keep only the requests to this model", options.model, parse_text),
      toggle("--skip-bad-rows", "Leave out and count the rows that cannot be read",
             options.skips_bad_rows)};
  const Flags writing{
      option("-o,--out", "TRACE", "The file to write the trace to (default: standard output)",
             arguments->out.path, parse_text),
      toggle("--overwrite", "Replace the file of --out if it exists", arguments->out.overwrite),
      option("--block-size", "N",
             "How many tokens each hash id stands for (default: the log's own, or 16)",
             options.block_size, as_count(1, limits::tokens)),
      option("--turns", "session|prefix|none",
             "What makes requests the turns of a conversation: the log's session ids (the "
             "default), or that one prompt extends another",
             options.turns, as_turns),
      option("--rate", "R", "Begin R conversations a second. A log with no times needs it",
             options.rate, parse_positive),
      {"--arrivals", "poisson|constant",
       "How the conversations of --rate are spaced (default poisson)",
       [&](std::string_view text) {
         options.constant_arrivals = !parse_either(text, "poisson", "constant");
         shapes_arrivals = true;
       }},
      {"--seed", "N", "The seed of the Poisson arrivals (default 0)",
       [&](std::string_view text) {
         options.seed = parse_seed(text);
         shapes_arrivals = true;
       }},
      toggle("--json", "Print what was read, skipped and estimated as JSON", arguments->json)};
  return {"convert",
          "Turn a log of requests into a trace that holds none of its text",
          {{"The log", reading}, {"The trace", writing}},
          "  replay convert litellm.jsonl.gz --turns prefix -o trace.jsonl\n"
          "  replay convert sharegpt.json --rate 2 -o trace.jsonl\n"
          "  replay convert gateway.csv --map timestamp=started --map input_length=tokens_in --map "
          "output_length=tokens_out -o trace.jsonl\n",
          [arguments] { return convert(*arguments); }};
}

}  // namespace replay
