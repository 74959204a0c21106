#include "compat/profile.hpp"

#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"
#include "compat/aggregate.hpp"
#include "compat/exit_rules.hpp"
#include "compat/series.hpp"
#include "experiment_output.hpp"
#include "flags.hpp"
#include "report/announce.hpp"

namespace replay {
namespace {

struct ProfileArguments {
  std::optional<fs::path> config;
  AiperfSettings flags;
  std::vector<Given> given;  // AIPerf's flags.
  RunSpec borrowed;          // Its `given` has the flags that are those of `replay run`.
};

Flag flag_for(const AiperfOption& option, ProfileArguments& arguments) {
  const bool is_switch = option.value.starts_with('=');
  const bool several = option.value.ends_with("...");
  const auto apply = [&arguments, &option, is_switch](std::string_view text) {
    AiperfSetting& setting = arguments.flags[std::string(option.key)];
    setting.place = split(option.flags, ',').back();
    if (is_switch) setting.values.clear();
    setting.values.emplace_back(is_switch ? option.value.substr(1) : text);
    arguments.given.push_back(
        {setting.place, std::string(is_switch ? "" : text), option.in_command});
  };
  return {.name = std::string(option.flags),
          .value = is_switch ? "" : std::string(option.value),
          .help = std::string(option.help),
          .set = apply,
          .repeatable = several,
          .several = several};
}

RunSpec spec_of(const ProfileArguments& arguments, const RunSeries& series,
                const RunSeries::Run& run) {
  RunSpec spec = profile_options(run.settings);
  // They come on top of AIPerf's defaults. As in AIPerf, one with no effect is not refused.
  std::vector<Given> given = arguments.given;
  for (const Given& flag : arguments.borrowed.given) {
    find_setting(flag.flag)->apply(spec, flag.value.value_or(""));
    given.push_back(flag);
  }
  // The command in a run's report makes that one run.
  if (!series.concurrencies.empty()) {
    std::erase_if(given, [](const Given& one) { return one.flag == "--concurrency"; });
    given.push_back({"--concurrency", std::to_string(series.concurrencies[run.variation])});
  }
  std::erase_if(given, [](const Given& one) { return one.flag == "--num-profile-runs"; });
  spec.command = repeat_command("profile", given, "--random-seed");
  return spec;
}

int report_as_aiperf(const FinishedRun& finished, const RunSpec& spec, const Results& results) {
  const bool written = report_finished(finished, spec, results, false);
  return exit_code_as_aiperf(finished, written ? &results.front() : nullptr);
}

int profile(const ProfileArguments& arguments) {
  AiperfSettings settings = arguments.config ? read_scenario(*arguments.config) : AiperfSettings();
  override_settings(settings, arguments.flags);
  const RunSeries series = plan_series(settings);
  const auto spec_at = [&](const RunSeries::Run& run) { return spec_of(arguments, series, run); };
  if (series.runs.size() == 1) {
    const RunSpec spec = spec_at(series.runs.front());
    FinishedRun finished = run_trace(spec, announce);
    return report_as_aiperf(finished, spec, sum_up(finished));
  }
  const FinishedExperiment finished =
      run_experiment(as_experiment(series, spec_at), {announce, report_as_aiperf});
  const SeriesOutcomes outcomes = outcomes_as_aiperf(series, finished);
  write_aggregates(finished.folder.path, series, outcomes);
  report_finished(finished, false);
  return exit_code_as_aiperf(finished, outcomes);
}

}  // namespace

Command profile_command() {
  const auto arguments = std::make_shared<ProfileArguments>();
  Flags flags{{"-f,--config", "FILE", "A scenario file, which the other options override",
               [&arguments = *arguments](std::string_view text) {
                 arguments.config = parse_text(text);
                 arguments.given.push_back(
                     {"--config", std::string(text), InCommand::may_pin_seed});
               }}};
  for (const AiperfOption& known : aiperf_options()) {
    if (!known.flags.empty()) flags.push_back(flag_for(known, *arguments));
  }
  // Our remedies name these flags, and AIPerf has no counterpart of them.
  const Flags borrowed =
      setting_flags(arguments->borrowed,
                    {"--ca-file",   "--extra",          "--force",         "--gpus",
                     "--insecure",  "--kv-offload",     "--label",         "--lock",
                     "--loop",      "--max-error-rate", "--max-isl",       "--max-length-error",
                     "--max-osl",   "--min-coverage",   "--no-ignore-eos", "--no-include-usage",
                     "--no-stream", "--proxy",          "--scale-isl",     "--scale-osl",
                     "--sessions",  "--sha256",         "--threads",       "--time-unit"});
  return {"profile",
          "Run with AIPerf's options, defaults and exit codes",
          {{"Options", flags}, {"As for `replay run`", borrowed}},
          "  replay profile --model M --url HOST:8000 --streaming --input-file trace.jsonl "
          "--fixed-schedule\n"
          "  replay profile --model M --url HOST:8000 --streaming --isl 8000 --osl 1000 "
          "--concurrency 1,8,64 --request-count 200\n"
          "  replay profile --config scenario.yaml --url HOST:8000 --model M --concurrency 512\n",
          [arguments] { return profile(*arguments); },
          {"--config", "--url", "--model", "--endpoint-type", "--streaming", "--input-file",
           "--custom-dataset-type", "--fixed-schedule", "--isl", "--osl", "--concurrency",
           "--request-rate", "--request-count", "--benchmark-duration", "--output-artifact-dir"}};
}

}  // namespace replay
