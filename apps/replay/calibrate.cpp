#include <memory>

#include "base/log.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/calibration_report.hpp"
#include "serving/model_file.hpp"

namespace replay {
namespace {

struct CalibrateArguments {
  fs::path folder;
  RunSpec spec;  // For the trace and the deployment.
  std::optional<fs::path> out;
  bool overwrite = false;
  bool json = false;
};

int calibrate_and_report(const CalibrateArguments& arguments) {
  if (arguments.out) check_replaceable({*arguments.out, arguments.overwrite});
  const RunSpec& spec = arguments.spec;
  refuse_unused(spec, in_calibrate);
  CalibrateOptions options{.folder = arguments.folder, .overrides = deployment_overrides(spec)};
  if (!spec.trace.trace.empty()) options.trace = spec.trace;
  const Calibrated calibrated = calibrate(options);
  serving::refuse_unused(options.overrides, calibrated.model.deployment);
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
  RunSpec& spec = arguments->spec;
  spec.backend = Backend::simulation;
  spec.trace.timestamps = Timestamps::optional;
  spec.trace.shaping.default_output = 1;
  const Flags flags{
      required(option("RUN", "RUN", "The folder of the run to fit, from replay or from AIPerf",
                      arguments->folder, parse_text)),
      option("-o,--out", "FILE", "Write the model to this file, as YAML", arguments->out,
             parse_text),
      toggle("--overwrite", "Replace the file of --out if it exists", arguments->overwrite),
      toggle("--json", "Print the result as JSON", arguments->json)};
  const Flag trace =
      option("--trace", "TRACE", "The trace that the run sent, for the prefixes that it shares",
             spec.trace.trace, parse_text);
  std::vector<FlagGroup> groups{
      {"Options", flags},
      {"For a run of AIPerf",
       Flags{trace} + setting_flags(spec, {"--lock", "--block-size", "--time-unit"})},
      {"The run's deployment, where its scrapes do not show it"}};
  for (const FlagGroup& group : setting_flags(spec, in_calibrate))
    groups.back().flags = group.flags + groups.back().flags;
  return {
      "calibrate", "Fit a model of a deployment to one run", std::move(groups),
      "  replay calibrate runs/h100 --batch-tokens 8192 --max-running 1024 -o h100.yaml\n"
      "  replay calibrate aiperf_artifacts --trace trace.jsonl --kv-tokens 450k --page-size 16 -o "
      "h100.yaml\n",
      [arguments] { return calibrate_and_report(*arguments); }};
}

}  // namespace replay
