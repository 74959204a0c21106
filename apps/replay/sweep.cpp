#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "experiment/sweeper.hpp"
#include "flags.hpp"
#include "model_flags.hpp"
#include "output.hpp"
#include "report/experiment/plan_report.hpp"
#include "report/experiment/sweep_report.hpp"
#include "report/write.hpp"
#include "run_flags.hpp"

namespace replay {
namespace {

struct SweepArguments {
  RunArguments run;
  SweepOptions sweep;
  std::vector<uint32_t> lanes;
};

std::vector<uint32_t> as_counts(std::string_view text, uint32_t most) {
  std::vector<uint32_t> counts;
  for (const std::string_view count : split(text, ','))
    counts.push_back(as_count(1, most)(trim(count)));
  return counts;
}

Flags load_flags(SweepArguments& arguments) {
  SweepOptions& sweep = arguments.sweep;
  const auto add_loads = [&](std::string_view text) {
    for (const std::string_view load : split(text, ','))
      sweep.loads.push_back(parse_positive(load));
  };
  return {
      repeatable(
          {"TRACE", "TRACE",
           "The trace: a file or a pinned name. With several, each is one point of the sweep",
           [&](std::string_view text) { sweep.traces.push_back(as_text(text)); }}),
      repeatable({"--speeds", "X,X,...",
                  "Make a run at each of these multiples of the trace's load, such as 1,2,4",
                  add_loads}),
      option("--concurrencies", "N,N,...",
             "Run a closed loop at each of these concurrencies, such as 1,2,4. That gives the "
             "curve of output tokens/s per GPU against tokens/s per user",
             sweep.concurrencies,
             [](std::string_view text) { return as_counts(text, limits::slots); }),
      option("--repeats", "N",
             "Run each point this often, and give intervals across the runs (default 1)",
             sweep.repeats, as_count(1, limits::repeats)),
      toggle(
          "--find-max",
          "Search for the highest load at which every --slo holds, starting from the trace's own",
          sweep.find_max),
      option("--scale-by", "speed|copies",
             "How to raise the load: compress the trace's time, or overlay copies with their own "
             "prefixes (default speed)",
             sweep.by_copies,
             [](std::string_view text) { return as_either(text, "copies", "speed"); }),
      option("--precision", "SHARE",
             "--find-max stops once it knows the capacity to within this share (default 5%)",
             sweep.precision, parse_fraction),
      option("--max-points", "N", "The most runs that --find-max makes (default 12)",
             sweep.max_points, as_count(1, 30)),
      option(
          "--cooldown", "TIME",
          "Wait this long between runs, on top of the wait for the server to be idle (default 0)",
          sweep.cooldown, as_duration),
  };
}

/// The values of a flag that may list several.
template <typename T>
std::vector<T> take_list(serving::Overrides& overrides, const std::string& key,
                         T serving::Deployment::* setting) {
  std::vector<T> values;
  const auto list = overrides.extract(key);
  if (!list) return values;
  for (const std::string_view text : split(list.mapped(), ',')) {
    serving::Deployment deployment;
    apply_overrides({{key, std::string(text)}}, deployment);
    values.push_back(deployment.*setting);
  }
  if (values.size() == 1) overrides[key] = list.mapped();
  return values;
}

/// The points get their own concurrency or lanes.
void settle_users(SweepArguments& arguments) {
  std::vector<uint32_t>& users = arguments.sweep.concurrencies;
  WorkloadOptions& workload = arguments.run.options.workload;
  const auto forget = [&](std::string_view flag) {
    std::erase_if(arguments.run.given, [&](const Given& given) { return given.name == flag; });
  };
  if (workload.lanes.count > 0) {
    if (!users.empty())
      fail("--concurrencies is for a closed loop; list the lanes instead, as --lanes 8,16,32");
    users = arguments.lanes;
    forget("--lanes");
  } else if (!users.empty()) {
    if (workload.pacing.rate || arguments.run.has("--concurrency"))
      fail(
          "--concurrencies gives each point a closed loop of its own; leave out --rate and "
          "--concurrency");
    workload.pacing.timing = Timing::closed_loop;
    workload.pacing.concurrency = users.front();
    forget("--closed-loop");
  }
}

void check_load_can_rise(const SweepArguments& arguments) {
  const WorkloadOptions& workload = arguments.run.options.workload;
  const SweepOptions& sweep = arguments.sweep;
  if (workload.lanes.count > 0 &&
      (sweep.concurrencies.empty() || sweep.find_max || !sweep.loads.empty()))
    fail("lanes have no rate to raise; list their numbers alone, as --lanes 8,16,32");
  if (workload.trace.synthetic.is_wanted() && !workload.pacing.rate && sweep.concurrencies.empty())
    fail(
        "synthetic rows have no times; give --concurrencies 1,2,4, or a --rate for the sweep to "
        "multiply");
  check_axis(sweep, workload.pacing);
}

SweepOptions complete_sweep(SweepArguments arguments, RunArguments::Against against) {
  SweepOptions& sweep = arguments.sweep;
  TraceOptions& trace = arguments.run.options.workload.trace;
  if (sweep.traces.empty()) {
    sweep.traces = {trace.trace};
  } else {
    trace.trace = sweep.traces.front();
    trace.inline_rows.reset();
  }
  // Deployments can be compared at one load.
  const bool is_live = against == RunArguments::Against::server;
  if (is_live || sweep.raises_load() || arguments.lanes.size() > 1) {
    settle_users(arguments);
    check_load_can_rise(arguments);
  }
  sweep.run = arguments.run.complete(against);
  std::vector<Given> binding = arguments.run.given;
  std::erase_if(binding, [](const Given& flag) {
    return flag.name == "--wait-ready" || flag.name == "--force" || flag.name == "--threads" ||
           flag.name == "--label";
  });
  sweep.identity = repeat_command("run", binding);
  return sweep;
}

int sweep_and_report(const SweepOptions& options, bool json) {
  bool has_sent = false;
  try {
    const FinishedSweep finished = run_sweep(options, [&](const FinishedSweep& so_far) {
      has_sent = true;
      write_report(so_far.folder, sweep_page(so_far.sweep), sweep_json(so_far.sweep));
      if (!options.model) log::info(fmt::format("So far: {}\n", sweep_text(so_far.sweep, {})));
    });
    const int code = report_sweep(finished.sweep, finished.folder, json);
    return finished.signal ? exit_code_of_signal(*finished.signal) : code;
  } catch (const Error& error) {
    if (!has_sent) throw;
    log::error(
        fmt::format("{}\nThe points so far are kept, and the sweep can be resumed.", error.what()));
    return exit_invalid;
  }
}

int plan_and_report(const SweepOptions& options, const std::vector<uint32_t>& workers,
                    const std::vector<serving::RouterKind>& routers, bool json) {
  if (options.traces.size() > 1)
    fail("deployments are compared on one trace; give one, or one value of --workers and --router");
  const std::optional<fs::path>& wanted = options.run.output.folder;
  if (wanted && is_present(*wanted / run_file::sweep))
    fail("{} holds a sweep of one deployment; choose another --out", wanted->string());
  if (wanted) prepare_results_folder({}, *wanted);
  const CapacityPlan plan = plan_capacity(options, workers, routers);
  const fs::path out = wanted ? *wanted : make_run_folder({}, "plan").path;
  write_report(out, plan_page(plan), plan_json(plan));
  const std::string text =
      fmt::format("{}Report: {}\n", plan_text(plan, json ? Palette() : output_palette()),
                  (out / run_file::html).string());
  if (json) log::info(text);
  print(json ? plan_json(plan) : text);
  return has_answer(plan) ? exit_valid : exit_invalid;
}

int sweep_model(SweepArguments arguments) {
  ModelOptions model = model_options(arguments.run.given, arguments.run.cache);
  const auto workers = take_list(model.overrides, "workers", &serving::Deployment::workers);
  const auto routers = take_list(model.overrides, "router", &serving::Deployment::router);
  const bool has_lists = workers.size() > 1 || routers.size() > 1;
  if (arguments.sweep.repeats > 1)
    fail("--repeats: a simulation gives the same figures each time; leave it out");
  const bool has_users = !arguments.sweep.concurrencies.empty() || arguments.lanes.size() > 1;
  if (has_users && (has_lists || !model.like))
    fail("a curve is of one deployment; give --like, with one value of --workers and of --router");
  if (workers.size() > 1 && arguments.run.options.gpus)
    fail("--gpus cannot hold for each number of --workers; leave it out");
  if (has_lists) {  // Each setup's command gets its own.
    std::erase_if(arguments.run.given, [](const Given& flag) {
      return flag.name == "--workers" || flag.name == "--router";
    });
  }
  // One deployment with objectives and no loads: the question is its capacity.
  const WorkloadOptions& workload = arguments.run.options.workload;
  if (model.like && !has_lists && !arguments.sweep.raises_load() && !workload.rules.slos.empty() &&
      workload.lanes.count == 0 && !workload.pacing.is_closed_loop())
    arguments.sweep.find_max = true;
  SweepOptions options = complete_sweep(arguments, RunArguments::Against::model);
  options.model = load_model(model, options.run.workload.trace);
  if (has_lists || !options.raises_load() || !options.model->has_times())
    return plan_and_report(options, workers, routers, arguments.run.json);
  return sweep_and_report(options, arguments.run.json);
}

int run_sweep_command(const SweepArguments& arguments) {
  const RunArguments& run = arguments.run;
  if (find_model_flag(run.given) != nullptr && !run.options.stub) return sweep_model(arguments);
  return sweep_and_report(complete_sweep(arguments, RunArguments::Against::server), run.json);
}

void list_lanes(Flag& flag, SweepArguments& arguments) {
  flag.value = "N,N,...";
  flag.help = "Make a run with each of these numbers of agent trees at a time, such as 8,16,32";
  flag.set = [&arguments](std::string_view text) {
    arguments.lanes = as_counts(text, limits::lanes);
    arguments.run.options.workload.lanes.count = arguments.lanes.front();
  };
}

}  // namespace

Command sweep_command() {
  const auto arguments = std::make_shared<SweepArguments>();
  std::vector<FlagGroup> groups = run_flags(arguments->run);
  for (FlagGroup& group : groups) {
    std::erase_if(group.flags, [](const Flag& flag) { return flag.name == "TRACE"; });
    for (Flag& flag : group.flags) {
      if (flag.name == "--closed-loop")
        flag.help = "With --like: compare deployments in a closed loop";
      if (flag.name == "--lanes") list_lanes(flag, *arguments);
      if (flag.name == "--like")
        flag.help =
            "Simulate the points with the model of this run folder or model file; with --stub, "
            "serve that model";
      if (flag.name == "--workers" || flag.name == "--router")
        flag.help += ". With a list, as in a,b,c, each is simulated";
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
  return {"sweep",
          "Find the highest load at which the objectives hold, or the curve over concurrencies",
          std::move(groups),
          "  replay sweep synthetic-enterprise-1h --url HOST:8000 --duration 5m --slo ttft:p99=2s "
          "--find-max\n"
          "  replay sweep trace.jsonl --url HOST:8000 --slo ttft:p90=500 --speeds 1,2,4 --scale-by "
          "copies\n"
          "  replay sweep --isl 8000 --osl 1000 --url HOST:8000 --concurrencies 1,4,16,64 --gpus 8 "
          "--repeats 3\n"
          "  replay sweep trace.jsonl --like h100.yaml --slo ttft:p90=1s --workers 2,4,8 --router "
          "round-robin,kv\n",
          [arguments] { return run_sweep_command(*arguments); },
          {"TRACE", "--url", "--like", "--slo", "--find-max", "--speeds", "--concurrencies",
           "--duration", "-o,--out"}};
}

}  // namespace replay
