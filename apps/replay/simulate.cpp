#include "drive/simulated/simulate.hpp"

#include <memory>

#include "base/signals.hpp"
#include "model_flags.hpp"
#include "output.hpp"
#include "run_flags.hpp"

namespace replay {
namespace {

int simulate_and_report(const RunArguments& arguments) {
  const RunOptions options = arguments.complete(RunArguments::Against::model);
  check_output(options.output);
  const serving::Model model =
      load_model(model_options(arguments.given, arguments.cache), options.workload.trace);
  const FinishedRun finished = simulate_trace(options, model);
  const int code = report_finished(finished, options, arguments.json).exit_code;
  return finished.signal ? exit_code_of_signal(*finished.signal) : code;
}

}  // namespace

Command simulate_command() {
  const auto arguments = std::make_shared<RunArguments>();
  Command command{
      "simulate", "Replay a trace against a model of a deployment, in virtual time",
      simulation_flags(*arguments),
      "  replay simulate trace.jsonl --like h100.yaml --speed 2 --slo ttft:p90=1s\n"
      "  replay simulate trace.jsonl --like runs/h100 --workers 4 --router kv --tier cpu=2M\n"
      "  replay simulate trace.jsonl --kv-tokens 450k --workers 8 --router cache-aware\n",
      [arguments] { return simulate_and_report(*arguments); }};
  command.most_used = {"TRACE",    "--like",      "--speed", "--workers",
                       "--router", "--kv-tokens", "--slo",   "-o,--out"};
  note_when_given(command.groups, arguments->given);
  return command;
}

}  // namespace replay
