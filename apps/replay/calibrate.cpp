#include <algorithm>
#include <memory>

#include "base/log.hpp"
#include "base/text.hpp"
#include "experiment/results.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/calibration_report.hpp"
#include "serving/model_file.hpp"

namespace replay {
namespace {

struct CalibrateArguments {
  std::vector<std::string> sources;
  RunSpec spec;  // For the trace and the deployment.
  std::optional<fs::path> out;
  bool overwrite = false;
  bool json = false;
};

int calibrate_and_report(const CalibrateArguments& arguments) {
  if (arguments.out) check_replaceable({*arguments.out, arguments.overwrite});
  const RunSpec& spec = arguments.spec;
  refuse_unused(spec, in_calibrate);
  CalibrateOptions options{.overrides = deployment_overrides(spec)};
  for (const std::string& source : arguments.sources) {
    for (fs::path& run : measured_runs_in(source)) {
      if (std::ranges::count(options.sources, run) == 0) options.sources.push_back(std::move(run));
    }
  }
  if (!spec.trace.trace.empty()) options.trace = spec.trace;
  std::vector<Measurement> measurements = read_measurements(options);
  const auto has_pools = [](const Measurement& one) { return one.deployment.is_disaggregated(); };
  serving::refuse_unused(options.overrides,
                         std::ranges::max_element(measurements, {}, has_pools)->deployment);
  const Calibrated calibrated = calibrate(std::move(measurements), join(arguments.sources, ", "));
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
      required(
          repeatable({"RUN", "RUN",
                      "What to fit: the folder of a run, from replay or from AIPerf, that of "
                      "a sweep, or a CSV of a curve. One model is fitted to all that are given",
                      [&sources = arguments->sources](std::string_view text) {
                        sources.push_back(parse_text(text));
                      }})),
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
      "calibrate",
      "Fit a model of a deployment to runs, or to a published curve",
      std::move(groups),
      "  replay calibrate runs/h100 --batch-tokens 8192 --max-running 1024 -o h100.yaml\n"
      "  replay calibrate aiperf_artifacts --trace trace.jsonl --kv-tokens 450k --page-size 16 -o "
      "h100.yaml\n"
      "  replay calibrate curve.csv --engine sglang --kv-tokens 600k -o h200.yaml\n",
      [arguments] { return calibrate_and_report(*arguments); },
      {"RUN", "--out", "--trace", "--engine", "--workers", "--kv-tokens", "--page-size",
       "--batch-tokens", "--max-running", "--gpus-per-worker", "--json"}};
}

}  // namespace replay
