#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/write.hpp"
#include "run_flags.hpp"
#include "sweep/sweep_report.hpp"
#include "sweep/sweeper.hpp"

namespace replay {
namespace {

struct SweepArguments {
  RunArguments run;
  SweepOptions sweep;
};

Flags load_flags(SweepArguments& arguments) {
  SweepOptions& sweep = arguments.sweep;
  const auto add_loads = [&](std::string_view text) {
    for (const std::string_view load : split(text, ','))
      sweep.loads.push_back(parse_positive(load));
  };
  return {
      repeatable({"TRACE", "TRACE", "A path or a pinned name. Several are a point each",
                  [&](std::string_view text) { sweep.traces.push_back(as_text(text)); }}),
      repeatable({"--speeds", "X,X,...", "A point for each of these loads: 1,2,4", add_loads}),
      toggle("--find-max", "Search, from a load of 1, for the highest at which every --slo holds",
             sweep.find_max),
      option("--scale-by", "speed|copies",
             "Compress the trace's time, or overlay copies with their own prefixes (default speed)",
             sweep.by_copies,
             [](std::string_view text) { return as_either(text, "copies", "speed"); }),
      option("--precision", "SHARE", "Of the search (default 5%)", sweep.precision, parse_fraction),
      option("--max-points", "N", "Of the search (default 12)", sweep.max_points, as_count(1, 30)),
      option("--cooldown", "TIME",
             "Wait this long between points, beyond the server's drain (default 0)", sweep.cooldown,
             as_duration),
  };
}

SweepOptions complete_sweep(SweepArguments arguments) {
  SweepOptions& sweep = arguments.sweep;
  std::string& trace = arguments.run.options.workload.trace.trace;
  if (sweep.traces.empty() && !trace.empty()) sweep.traces = {trace};
  if (!sweep.traces.empty()) trace = sweep.traces.front();
  if (arguments.run.options.workload.lanes.count > 0)
    fail("lanes have no rate to raise; make a run for each --lanes, and report on them together");
  check_axis(sweep, arguments.run.options.workload.pacing);
  sweep.run = arguments.run.complete();
  std::vector<Given> binding = arguments.run.given;
  std::erase_if(binding, [](const Given& flag) {
    return flag.name == "--wait-ready" || flag.name == "--force" || flag.name == "--threads";
  });
  sweep.identity = repeat_command("run", binding);
  return sweep;
}

int sweep_and_report(const SweepArguments& arguments) {
  bool has_sent = false;
  try {
    const FinishedSweep finished =
        run_sweep(complete_sweep(arguments), [&](const FinishedSweep& so_far) {
          has_sent = true;
          write_report(so_far.folder, sweep_page(so_far.sweep), sweep_json(so_far.sweep));
          log::info(fmt::format("So far: {}\n", sweep_text(so_far.sweep, {})));
        });
    const int code = report_sweep(finished.sweep, finished.folder, arguments.run.json);
    return finished.signal ? exit_code_of_signal(*finished.signal) : code;
  } catch (const Error& error) {
    if (!has_sent) throw;
    log::error(
        fmt::format("{}\nThe points so far are kept, and the sweep can be resumed.", error.what()));
    return exit_invalid;
  }
}

}  // namespace

Command sweep_command() {
  const auto arguments = std::make_shared<SweepArguments>();
  std::vector<FlagGroup> groups = run_flags(arguments->run);
  for (FlagGroup& group : groups) {
    std::erase_if(group.flags, [](const Flag& flag) {
      return flag.name == "TRACE" || flag.name == "--closed-loop";
    });
    for (Flag& flag : group.flags) {
      if (flag.name == "-o,--out")
        flag.help =
            "The sweep's folder. One that holds the same sweep is resumed (default: a new one "
            "under artifacts/)";
      if (flag.name != "--seed") continue;
      flag.help.clear();
      flag.set = [](std::string_view /*text*/) {
        fail("each point needs a fresh one, or it hits the cache of the one before; leave it out");
      };
    }
  }
  note_when_given(groups, arguments->run.given);
  groups.insert(groups.begin(), {"Load", load_flags(*arguments)});
  return {"sweep", "Find the highest load at which the objectives hold", std::move(groups),
          "  replay sweep synthetic-enterprise-1h --url HOST:8000 --duration 5m --slo ttft:p99=2s "
          "--find-max\n"
          "  replay sweep trace.jsonl --url HOST:8000 --slo ttft:p90=500 --speeds 1,2,4 --scale-by "
          "copies\n",
          [arguments] { return sweep_and_report(*arguments); }};
}

}  // namespace replay
