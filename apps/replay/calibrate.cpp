#include <memory>

#include "base/log.hpp"
#include "flags.hpp"
#include "model_flags.hpp"
#include "output.hpp"
#include "report/calibration_report.hpp"
#include "serving/model_file.hpp"

namespace replay {
namespace {

struct CalibrateArguments {
  fs::path folder;
  TraceOptions trace{.timestamps = Timestamps::optional, .shaping = {.default_output = 1}};
  CacheArguments cache;
  std::optional<fs::path> out;
  bool overwrite = false;
  bool json = false;
  std::vector<Given> given;
};

int calibrate_and_report(const CalibrateArguments& arguments) {
  if (arguments.out) check_replaceable({*arguments.out, arguments.overwrite});
  CalibrateOptions options{.folder = arguments.folder,
                           .overrides = model_options(arguments.given, arguments.cache).overrides};
  if (!arguments.trace.trace.empty()) options.trace = arguments.trace;
  const Calibrated calibrated = calibrate(options);
  Output output{.page = calibration_page(calibrated),
                .json = calibration_json(calibrated),
                .footer = "To keep the model, pass -o FILE.\n"};
  if (const auto& out = arguments.out) {
    write_output({*out, arguments.overwrite},
                 [&](const WriteText& write) { write(to_yaml(calibrated.model)); });
    output.footer = fmt::format("Model: {}\nNext:  replay simulate TRACE --like {}\n",
                                out->string(), shell_word(out->string()));
  }
  publish(output, arguments.json);
  return exit_valid;
}

}  // namespace

Command calibrate_command() {
  const auto arguments = std::make_shared<CalibrateArguments>();
  const Flags flags{
      required(option("RUN", "RUN", "The folder of the run to fit, from replay or from AIPerf",
                      arguments->folder, as_text)),
      option("-o,--out", "FILE", "Write the model to this file, as YAML", arguments->out, as_text),
      toggle("--overwrite", "Replace the file of --out if it exists", arguments->overwrite),
      toggle("--json", "Print the result as JSON", arguments->json)};
  const Flag trace =
      option("--trace", "TRACE", "The trace that the run sent, for the prefixes that it shares",
             arguments->trace.trace, as_text);
  Command command{
      "calibrate",
      "Fit a model of a deployment to one run",
      {{"Options", flags},
       {"For a run of AIPerf", Flags{trace} + reading_flags(arguments->trace)},
       {"The run's deployment, where its scrapes do not show it",
        deployment_flags() + host_tier_flags(arguments->cache)}},
      "  replay calibrate runs/h100 --batch-tokens 8192 --max-running 1024 -o h100.yaml\n"
      "  replay calibrate aiperf_artifacts --trace trace.jsonl --kv-tokens 450k --page-size 16 -o "
      "h100.yaml\n",
      [arguments] { return calibrate_and_report(*arguments); }};
  note_when_given(command.groups, arguments->given);
  return command;
}

}  // namespace replay
