#include "compat/profile.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>

#include "base/log.hpp"
#include "base/random.hpp"
#include "base/signals.hpp"
#include "compat/aggregate.hpp"
#include "compat/exit_rules.hpp"
#include "compat/series.hpp"
#include "drive/prepare.hpp"
#include "drive/repeat.hpp"
#include "drive/wait.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "results/repeats.hpp"
#include "run_flags.hpp"

namespace replay {
namespace {

struct ProfileArguments {
  std::optional<fs::path> config;
  Settings flags;
  std::vector<Given> given;
  RunArguments run;  // What the flags borrowed from `replay run` write to.
  std::vector<std::pair<Flag, std::string>> borrowed;  // Those that were given, with their values.
};

/// Flags of `replay run` that remedies name, and that AIPerf has no counterpart of.
constexpr auto borrowed_names = std::to_array<std::string_view>(
    {"--ca-file",   "--extra",          "--force",         "--gpus",
     "--insecure",  "--kv-offload",     "--label",         "--lock",
     "--loop",      "--max-error-rate", "--max-isl",       "--max-length-error",
     "--max-osl",   "--min-coverage",   "--no-ignore-eos", "--no-include-usage",
     "--no-stream", "--proxy",          "--scale-isl",     "--scale-osl",
     "--sessions",  "--sha256",         "--threads",       "--time-unit"});

/// They are applied last, on top of AIPerf's defaults.
Flags borrowed_flags(ProfileArguments& arguments) {
  Flags flags;
  for (const FlagGroup& group : run_flags(arguments.run)) {
    for (const Flag& original : group.flags) {
      if (std::ranges::count(borrowed_names, original.name) == 0) continue;
      flags.push_back(original);
      flags.back().set = [&arguments, original](std::string_view text) {
        original.set(text);  // So that a bad value is refused with the flag's name.
        arguments.borrowed.emplace_back(original, text);
      };
    }
  }
  return flags;
}

Flag flag_for(const AiperfOption& option, Settings& settings) {
  const bool is_switch = option.value.starts_with('=');
  const bool several = option.value.ends_with("...");
  const auto set = [&settings, &option, is_switch](std::string_view text) {
    Setting& setting = settings[std::string(option.key)];
    setting.place = split(option.flags, ',').back();
    if (is_switch) setting.values.clear();
    setting.values.emplace_back(is_switch ? option.value.substr(1) : text);
  };
  return {.name = std::string(option.flags),
          .value = is_switch ? "" : std::string(option.value),
          .help = std::string(option.help),
          .set = set,
          .repeatable = several,
          .several = several,
          .repeat = option.repeat};
}

RunOptions options_of(ProfileArguments& arguments, const RunSeries& series,
                      const RunSeries::Run& run) {
  RunOptions& options = arguments.run.options;
  options = profile_options(run.settings);
  for (const auto& [flag, value] : arguments.borrowed) flag.set(value);
  // The command in a run's report makes that one run.
  std::vector<Given> given = arguments.given;
  if (!series.concurrencies.empty()) {
    std::erase_if(given, [](const Given& flag) { return flag.name == "--concurrency"; });
    given.push_back({"--concurrency", std::to_string(series.concurrencies[run.variation])});
  }
  std::erase_if(given, [](const Given& flag) { return flag.name == "--num-profile-runs"; });
  options.command = repeat_command("profile", given, "--random-seed");
  return options;
}

/// The runs of a series so far.
struct Profiled {
  SeriesOutcomes outcomes;
  std::vector<fs::path> folders;
  Sweep sweep{{.axis = LoadAxis::concurrency}};
};

void profile_one_of(const RunSeries& series, const RunSeries::Run& run, const RunOptions& options,
                    Profiled& done) {
  const FinishedRun finished = run_trace(options);
  const Reported reported = report_finished(finished, options, false);
  if (!reported.written) return;
  const Result& result = reported.results.front();
  done.folders.push_back(finished.folder.path);
  if (exit_code_as_aiperf(finished, &result) == exit_valid && !finished.signal &&
      result.summary.rows.succeeded > 0)
    done.outcomes.back() = result.summary.overall.figures;
  if (series.concurrencies.empty()) return;
  done.sweep.file.trace = result.run.info.load.trace.name;
  if (result.run.info.load.pacing.lanes) done.sweep.file.axis = LoadAxis::lanes;
  done.sweep.add({.folder = fmt::format("concurrency_{}", series.concurrencies[run.variation]),
                  .load = static_cast<double>(series.concurrencies[run.variation]),
                  .run = series.trials > 1 ? run.trial + 1 : 0},
                 result);
}

int profile_series(ProfileArguments& arguments, const RunSeries& series) {
  RunOptions options = options_of(arguments, series, series.runs.front());
  if (options.workload.trace.trace == "-")
    fail("each run reads the trace, so it cannot come from standard input; give a file");
  check_output(options.output);
  prepare_run(options);  // What it refuses leaves no folder behind.
  const LockedFolder parent =
      make_run_folder({.folder = options.output.folder, .set_aside = true}, "profile");
  set_aside_repeats(parent.path);
  const uint64_t schedule_seed = fresh_seed();
  Profiled done;
  for (const RunSeries::Run& run : series.runs) {
    wait_until_unix_time(unix_now() + run.cooldown);
    if (deferred_signal()) break;
    log::info(fmt::format("Run {} of {}: {}", done.outcomes.size() + 1, series.runs.size(),
                          run.folder.string()));
    done.outcomes.emplace_back();
    try {
      if (done.outcomes.size() > 1) options = options_of(arguments, series, run);
      options.output.folder = parent.path / run.folder;
      if (series.keeps_schedule && !options.seed) options.workload.default_seed = schedule_seed;
      profile_one_of(series, run, options, done);
    } catch (const Error& error) {
      if (done.outcomes.size() == 1) throw;
      log::error(error.what());
    }
  }
  write_aggregates(parent.path, series, done.outcomes);
  if (!series.concurrencies.empty()) {
    report_sweep(done.sweep, parent.path, false);
  } else if (!done.folders.empty()) {
    report_repeats(load_results(done.folders), parent.path, false);
  }
  if (const auto signal = deferred_signal())
    return *signal == SIGINT ? exit_valid : exit_code_of_signal(*signal);
  // As in AIPerf, two runs are enough for an aggregate.
  return std::ranges::count_if(done.outcomes, &std::optional<Figures>::has_value) >= 2
             ? exit_valid
             : exit_invalid;
}

int profile(ProfileArguments& arguments) {
  Settings settings = arguments.config ? read_scenario(*arguments.config) : Settings();
  override_settings(settings, arguments.flags);
  const RunSeries series = plan_series(settings);
  if (series.runs.size() > 1) return profile_series(arguments, series);
  const RunOptions options = options_of(arguments, series, series.runs.front());
  const FinishedRun finished = run_trace(options);
  const Reported reported = report_finished(finished, options, false);
  return exit_code_as_aiperf(finished, reported.written ? &reported.results.front() : nullptr);
}

}  // namespace

Command profile_command() {
  const auto arguments = std::make_shared<ProfileArguments>();
  Flags flags{
      repeated_as(Repeat::may_pin_seed,
                  option("-f,--config", "FILE", "A scenario file, which the other options override",
                         arguments->config, as_text))};
  for (const AiperfOption& known : aiperf_options()) {
    if (!known.flags.empty()) flags.push_back(flag_for(known, arguments->flags));
  }
  Command command{
      "profile",
      "Run with AIPerf's options, defaults and exit codes",
      {{"Options", flags}, {"As for `replay run`", borrowed_flags(*arguments)}},
      "  replay profile --model M --url HOST:8000 --streaming --input-file trace.jsonl "
      "--fixed-schedule\n"
      "  replay profile --model M --url HOST:8000 --streaming --isl 8000 --osl 1000 --concurrency "
      "1,8,64 "
      "--request-count 200\n"
      "  replay profile --config scenario.yaml --url HOST:8000 --model M --concurrency 512\n",
      [arguments] { return profile(*arguments); }};
  note_when_given(command.groups, arguments->given);
  return command;
}

}  // namespace replay
