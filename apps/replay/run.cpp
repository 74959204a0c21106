#include "drive/run.hpp"

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/random.hpp"
#include "base/signals.hpp"
#include "drive/prepare.hpp"
#include "experiment/shards/launcher.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/run_page.hpp"
#include "report/write.hpp"
#include "results/repeats.hpp"
#include "run_flags.hpp"

namespace replay {

namespace {

FlagGroup shard_flags(RunOptions& options) {
  return {"Several machines",
          {repeated_as(Repeat::left_out,
                       option("--shard", "I/N|auto",
                              "Be shard I of N: send every Nth conversation, and write to shard-I "
                              "under --out. With auto or auto/N, I comes from the variables of "
                              "mpirun, srun, a job array or an Indexed Job",
                              options.shard, parse_shard)),
           repeated_as(Repeat::left_out, option("--start-at", "UNIX_SECONDS",
                                                "The Unix time at which to start. All shards need "
                                                "the same, and take their seed from it",
                                                options.start_at, parse_start_time))}};
}

LockedFolder make_folder_for_repeats(const OutputOptions& output) {
  check_output(output);
  if (output.folder && !output.overwrite && !repeats_in(*output.folder).empty())
    fail("{} already holds runs; choose another --out, or pass --overwrite",
         output.folder->string());
  LockedFolder folder = make_run_folder(output, "repeats");
  set_aside_repeats(folder.path);
  return folder;
}

int repeat_and_report(RunOptions options, uint32_t repeats, bool json) {
  if (options.shard || options.start_at || options.workload.trace.trace == "-")
    fail(
        "--repeats goes with neither --shard, --start-at nor standard input; make each run by "
        "itself");
  if (options.seed)
    fail(
        "--repeats: each run needs a fresh seed, or it hits the cache of the one before; leave the "
        "seed out");
  options.workload.default_seed = fresh_seed();  // All get one schedule.
  prepare_run(options);                          // What it refuses leaves no folder behind.
  const LockedFolder parent = make_folder_for_repeats(options.output);
  std::optional<int> signal;
  uint32_t done = 0;
  try {
    for (; done < repeats && !signal; ++done) {
      options.output = {.folder = folder_of_repeat(parent.path, done + 1)};
      options.awaits_idle_server = done > 0;
      const FinishedRun finished = run_trace(options);
      const Results results = results_of(finished);
      write_results(finished.folder.path, results);
      log::info(to_text(run_page(results), {}));
      signal = deferred_signal();
    }
  } catch (const Error& error) {
    if (done == 0) throw;
    log::error(fmt::format("{}\nThe runs so far are kept.", error.what()));
  }
  const int code = report_repeats(load_results(repeats_in(parent.path)), parent.path, json);
  if (signal) return exit_code_of_signal(*signal);
  return done < repeats ? exit_invalid : code;
}

int run_and_report(const RunArguments& arguments, uint32_t repeats) {
  RunOptions options = arguments.complete();
  if (repeats > 1) return repeat_and_report(options, repeats, arguments.json);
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
  const auto repeats = std::make_shared<uint32_t>(1);
  Command command{
      "run", "Replay a trace against a server, judge the run, and say why it was slow",
      run_flags(*arguments),
      "  replay run synthetic-enterprise-1h --stub --duration 30\n"
      "  replay run synthetic-enterprise-1h --url http://HOST:8000 --concurrency 512\n"
      "  replay run --isl 8000 --osl 1000 --url HOST:8000 --concurrency 32 --duration 5m --gpus 8\n"
      "  replay run trace.jsonl --url HOST:8000 --wait-ready 20m --speed 2 --out runs/fast\n",
      [arguments, repeats] { return run_and_report(*arguments, *repeats); }};
  command.most_used = {"TRACE",   "--url",         "--stub", "--model", "--api-key", "--duration",
                       "--speed", "--concurrency", "--slo",  "--label", "-o,--out"};
  command.groups.insert(command.groups.end() - 1, shard_flags(arguments->options));
  // The command in each run's report makes that one run.
  std::ranges::find(command.groups, "Results", &FlagGroup::title)
      ->flags.push_back(repeated_as(
          Repeat::left_out,
          option("--repeats", "N",
                 "Repeat the run N times, into run-1 and so on, and give intervals across the runs",
                 *repeats, as_count(1, limits::repeats))));
  note_when_given(command.groups, arguments->given);
  return command;
}

}  // namespace replay
