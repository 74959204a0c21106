// `replay run` and `replay simulate`.

#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "drive/simulated/simulate.hpp"
#include "experiment/axes.hpp"
#include "experiment_output.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/announce.hpp"
#include "report/run_page.hpp"
#include "report/write.hpp"

namespace replay {
namespace {

struct RunArguments {
  RunSpec spec;
  uint32_t repeats = 1;
  bool json = false;
};

void show_repeat(const FinishedRun& finished, const RunSpec& /*spec*/, const Results& results) {
  write_results(finished.folder.path, results);
  log::info(to_text(run_page(results), {}));
}

int run_and_report(const RunArguments& arguments) {
  RunSpec spec = settled(arguments.spec);
  if (arguments.repeats > 1) {
    const ExperimentObserver observer{.announce = announce, .run_ended = show_repeat};
    return report_finished(run_experiment(plan_repeats(spec, arguments.repeats), observer),
                           arguments.json);
  }
  if (spec.backend == Backend::simulation) {
    check_output(spec.output);  // A calibration may take a while.
    spec.model = model_of(spec);
  }
  if (spec.shard)
    spec.output.folder =
        place_shard(spec.output.folder, spec.start_at.value_or(0ns), spec.shard->index);
  FinishedRun finished = run_trace(spec, announce);
  const Results results = sum_up(finished);
  const bool written = report_finished(finished, spec, results, arguments.json);
  if (finished.signal) return exit_code_of_signal(*finished.signal);
  return written ? exit_code_of(results) : exit_invalid;
}

std::vector<FlagGroup> run_flags(RunArguments& arguments, CommandSet command) {
  std::vector<FlagGroup> groups = setting_flags(arguments.spec, command);
  Flags& results = group_titled(groups, "Results");
  results.push_back(toggle("--json", "Print the summary as JSON", arguments.json));
  if (command == in_run) {
    results.push_back(
        option("--repeats", "N",
               "Repeat the run N times, into run-1 and so on, and give intervals across the runs",
               arguments.repeats, as_count(1, limits::repeats)));
  }
  return groups;
}

}  // namespace

Command run_command() {
  const auto arguments = std::make_shared<RunArguments>();
  return {
      "run",
      "Replay a trace against a server, judge the run, and say why it was slow",
      run_flags(*arguments, in_run),
      "  replay run synthetic-enterprise-1h --stub --duration 30\n"
      "  replay run synthetic-enterprise-1h --url http://HOST:8000 --concurrency 512\n"
      "  replay run --isl 8000 --osl 1000 --url HOST:8000 --concurrency 32 --duration 5m --gpus 8\n"
      "  replay run trace.jsonl --url HOST:8000 --wait-ready 20m --speed 2 --out runs/fast\n",
      [arguments] { return run_and_report(*arguments); },
      {"TRACE", "--url", "--stub", "--model", "--api-key", "--duration", "--speed", "--concurrency",
       "--isl", "--osl", "--slo", "--gpus", "--label", "--out"}};
}

Command simulate_command() {
  const auto arguments = std::make_shared<RunArguments>();
  arguments->spec.backend = Backend::simulation;
  return {"simulate",
          "Replay a trace against a model of a deployment, in virtual time",
          run_flags(*arguments, in_simulate),
          "  replay simulate trace.jsonl --like h100.yaml --speed 2 --slo ttft:p90=1s\n"
          "  replay simulate trace.jsonl --like runs/h100 --workers 4 --router kv --tier cpu=2M\n"
          "  replay simulate trace.jsonl --kv-tokens 450k --workers 8 --router cache-aware\n",
          [arguments] { return run_and_report(*arguments); },
          {"TRACE", "--like", "--duration", "--speed", "--workers", "--router", "--kv-tokens",
           "--tier", "--slo", "--out"}};
}

}  // namespace replay
