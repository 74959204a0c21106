#include <algorithm>
#include <functional>
#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "experiment/axes.hpp"
#include "experiment_output.hpp"
#include "flags.hpp"
#include "report/announce.hpp"
#include "report/write.hpp"

namespace replay {
namespace {

struct SweepArguments {
  SweepOptions options;
  bool json = false;
};

auto as_counts(uint32_t most) {
  return [most](std::string_view text) {
    std::vector<uint32_t> counts;
    for (const std::string_view count : split(text, ','))
      counts.push_back(as_count(1, most)(trim(count)));
    return counts;
  };
}

double parse_price(std::string_view text) {
  const auto price = to_number(trim(text).substr(trim(text).starts_with('$') ? 1 : 0));
  if (price > 0.0 && price <= 1e6) return *price;
  fail("{} is not a price above 0 and up to 1,000,000; write it as 2.50", in_quotes(text));
}

Flags axis_flags(SweepOptions& options) {
  const auto add_loads = [&](std::string_view text) {
    for (const std::string_view load : split(text, ','))
      options.loads.push_back(parse_positive(load));
  };
  return {
      repeatable(
          {"TRACE", "TRACE",
           "The trace: a file or a pinned name. With several, each is one point of the sweep",
           [&](std::string_view text) { options.traces.push_back(parse_text(text)); }}),
      repeatable({"--speeds", "X,X,...",
                  "Make a run at each of these multiples of the trace's load, such as 1,2,4",
                  add_loads}),
      option("--concurrencies", "N,N,...",
             "Run a closed loop at each of these concurrencies, such as 1,2,4. That gives the "
             "curve of output tokens/s per GPU against tokens/s per user",
             options.concurrencies, as_counts(limits::slots)),
      repeatable({"--vary", "[KIND:]NAME=A,B,...",
                  "Compare these values of any setting, named as its flag without the dashes, such "
                  "as kv-tokens=200k,400k, or as for --for, such as chat:priority=normal,high. A "
                  "switch takes on,off. Repeatable",
                  [&](std::string_view text) { options.axes.push_back(parse_axis(text)); }}),
      toggle("--without-each-kind",
             "Run the whole mix, and then the mix without each kind in turn, to measure which kind "
             "slows which",
             options.without_each_kind),
      option("--repeats", "N",
             "Run each point this often, and give intervals across the runs (default 1)",
             options.repeats, as_count(1, limits::repeats)),
      toggle("--find-max",
             "Search for the highest load that is sustained within every --slo, starting from the "
             "trace's own",
             options.find_max),
      option("--scale-by", "copies|speed",
             "How to raise a trace's load: overlay copies with their own prefixes, as more users "
             "would bring, or compress its time (default copies)",
             options.by_copies,
             [](std::string_view text) { return parse_either(text, "copies", "speed"); }),
      option("--gpu-price", "USD",
             "The price of a GPU for an hour. Each simulated deployment then gets the cost of a "
             "million tokens and, with --slo, the cheapest is searched for",
             options.gpu_price, parse_price),
      option("--precision", "SHARE",
             "--find-max stops once it knows the capacity to within this share (default 5%)",
             options.precision, parse_fraction),
      option("--max-points", "N", "The most runs that --find-max makes (default 12)",
             options.max_points, as_count(1, 30)),
      option(
          "--cooldown", "TIME",
          "Wait this long between runs, on top of the wait for the server to be idle (default 0)",
          options.cooldown, [](std::string_view text) { return parse_duration(text); }),
  };
}

/// Gives a flag of `run` the meaning that it has in a sweep.
void adapt(Flag& flag, SweepOptions& options) {
  if (flag.name == "--lanes") {
    flag = option("--lanes", "N,N,...",
                  "Make a run with each of these numbers of agent trees at a time, such as 8,16,32",
                  options.lanes, as_counts(limits::lanes));
  } else if (is_one_of(flag.name,
                       {"--workers", "--prefill-workers", "--decode-workers", "--router"})) {
    flag.help += ". A list, as in a,b,c, is short for --vary";
    flag.set = [&options, name = flag.name](std::string_view text) {
      if (!contains(text, ",")) return set(options.base, name, text);
      options.axes.push_back(parse_axis(fmt::format("{}={}", name, text)));
    };
  } else if (flag.name == "--gpus-per-worker") {
    flag.help += ". With --slo, search for the deployment that meets it with the fewest GPUs";
  } else if (flag.name == "--like") {
    flag.help =
        "Simulate the points with the model of this run folder or model file; with --stub, serve "
        "that model";
  } else if (flag.name == "-o,--out") {
    flag.help =
        "The sweep's folder. One that holds the same sweep is resumed (default: a new one under "
        "artifacts/)";
  } else if (flag.name == "--seed") {
    flag.help.clear();
    flag.set = [](std::string_view /*text*/) {
      fail("each point needs a fresh one, or it hits the cache of the one before; leave it out");
    };
  }
}

void announce_point(const RunSpec& base, const PreparedRun& run, const RunSpec& spec,
                    const fs::path& folder) {
  if (spec.pacing.duration && spec.pacing.duration < base.pacing.duration &&
      base.has("--duration")) {
    log::notice(fmt::format("at this speed the whole trace lasts only {}",
                            format_duration(spec.pacing.duration.value_or(0ns))));
  }
  if (spec.backend != Backend::simulation) return announce(run, spec, folder);
  log::info(fmt::format("Simulating {}", folder.string()));
}

void write_point(const FinishedRun& finished, const RunSpec& /*spec*/, const Results& results) {
  write_results(finished.folder.path, results);
}

void show_progress(const fs::path& folder, const ExperimentResults& results) {
  const auto& sweeps = results.sweeps;
  const bool is_simulated = std::ranges::any_of(
      sweeps, [](const Sweep& sweep) { return sweep.step_time_error.has_value(); });
  // Hundreds of simulated setups may end within a minute.
  if (is_simulated && results.info.kind == ExperimentKind::setups) return;
  Output output = experiment_output(results);
  write_report(folder, output.page, output.json);
  if (is_simulated) return;
  std::erase_if(output.page.sections.front().parts,
                [](const Part& part) { return std::holds_alternative<Warning>(part.content); });
  log::info(fmt::format("So far: {}", to_text(output.page, {})));
}

}  // namespace

Command sweep_command() {
  const auto arguments = std::make_shared<SweepArguments>();
  SweepOptions& options = arguments->options;
  std::vector<FlagGroup> groups = setting_flags(options.base, in_run);
  std::erase_if(groups, [](const FlagGroup& group) { return group.title == "Several machines"; });
  for (FlagGroup& group : groups) {
    std::erase_if(group.flags, [](const Flag& flag) { return flag.name == "TRACE"; });
    for (Flag& flag : group.flags) adapt(flag, options);
  }
  group_titled(groups, "Results")
      .push_back(toggle("--json", "Print the result as JSON", arguments->json));
  groups.insert(groups.begin(), {"Axes", axis_flags(options)});
  return {
      "sweep",
      "Find the highest load at which the objectives hold, or compare setups and concurrencies",
      std::move(groups),
      "  replay sweep synthetic-enterprise-1h --url HOST:8000 --duration 5m --slo ttft:p99=2s "
      "--find-max\n"
      "  replay sweep trace.jsonl --url HOST:8000 --slo ttft:p90=500 --speeds 1,2,4\n"
      "  replay sweep --isl 8000 --osl 1000 --url HOST:8000 --concurrencies 1,4,16,64 --gpus 8 "
      "--repeats 3\n"
      "  replay sweep trace.jsonl --like h100.yaml --slo ttft:p90=1s --workers 2,4,8 --router "
      "round-robin,kv\n"
      "  replay sweep trace.jsonl --like h100.yaml --slo ttft:p90=1s --vary kv-tokens=200k,400k\n"
      "  replay sweep trace.jsonl --like h100.yaml --slo ttft:p90=1s --gpus-per-worker 2 "
      "--gpu-price 2.50\n",
      [arguments] {
        const ExperimentObserver observer{std::bind_front(announce_point, arguments->options.base),
                                          write_point, show_progress};
        return report_finished(run_experiment(plan_sweep(arguments->options), observer),
                               arguments->json);
      },
      {"TRACE", "--url", "--like", "--slo", "--find-max", "--speeds", "--concurrencies", "--vary",
       "--repeats", "--workers", "--gpus-per-worker", "--duration", "--out"}};
}

}  // namespace replay
