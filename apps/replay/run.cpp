#include "run/run.hpp"

#include <memory>

#include "base/error.hpp"
#include "base/signals.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "run_flags.hpp"
#include "shards/launcher.hpp"

namespace replay {

namespace {

FlagGroup shard_flags(RunOptions& options) {
  return {
      "Several machines",
      {repeated_as(
           Repeat::left_out,
           option("--shard", "I/N|auto",
                  "Send this share of the conversations, into shard-I under --out. auto, or "
                  "auto/N, reads the variables of mpirun, srun, a job array or an Indexed Job",
                  options.shard, parse_shard)),
       repeated_as(
           Repeat::left_out,
           option("--start-at", "UNIX_SECONDS",
                  "When the first row is due. Shards need the same, and take their seed from it",
                  options.start_at, parse_start_time))}};
}

int run_and_report(const RunArguments& arguments) {
  RunOptions options = arguments.complete();
  if (options.shard) {
    options.output.folder =
        place_shard(options.output.folder, options.start_at.value_or(0ns), options.shard->index);
  }
  const FinishedRun finished = run_trace(options);
  const int code = report_finished(finished, options, arguments.json).exit_code;
  return finished.signal ? exit_code_of_signal(*finished.signal) : code;
}

}  // namespace

Command run_command() {
  const auto arguments = std::make_shared<RunArguments>();
  Command command{
      "run", "Replay a trace against a server, and judge the run", run_flags(*arguments),
      "  replay run synthetic-enterprise-1h --stub --duration 30\n"
      "  replay run synthetic-enterprise-1h --url http://HOST:8000 --concurrency 512\n"
      "  replay run trace.jsonl --url HOST:8000 --wait-ready 20m --speed 2 --out runs/fast\n",
      [arguments] { return run_and_report(*arguments); }};
  command.groups.insert(command.groups.end() - 1, shard_flags(arguments->options));
  note_when_given(command.groups, arguments->given);
  return command;
}

}  // namespace replay
