#include <csignal>
#include <memory>

#include <fmt/format.h>

#include "aiperf/translate.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "repeat.hpp"
#include "results/verdict/submission.hpp"

namespace replay {
namespace {

struct ProfileArguments {
  std::optional<fs::path> config;
  Settings flags;
  std::vector<Given> given;
};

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
          .several = several};
}

/// AIPerf fails a run only for its threshold of errors and for a scenario's coverage.
int exit_code_as_aiperf(const FinishedRun& finished, const Reported& reported) {
  if (finished.signal)
    return *finished.signal == SIGINT ? exit_valid : exit_code_of_signal(*finished.signal);
  if (!reported.written || finished.end.reason != RunEnd::Reason::finished) return exit_invalid;
  const Result& result = reported.results.front();
  const auto submission = judge_submission(result.run, result.summary);
  if (submission && submission->coverage_fails) {
    const AiperfCoverage& coverage = result.summary.coverage;
    log::error(
        fmt::format("ProfileMetricCoverageError: Profiling metric coverage below the required "
                    "95.0% for phase 'profiling': "
                    "TTFT {}, inter-token latency {}; see the check coverage above",
                    format_percent(coverage.ttft), format_percent(coverage.itl)));
    return exit_invalid;
  }
  for (const Check& check : result.summary.verdict.checks) {
    if (!check.passed)
      log::warning(
          fmt::format("the check {} failed, which by AIPerf's rules does not change the exit code",
                      check.name));
  }
  return exit_valid;
}

int profile(const ProfileArguments& arguments) {
  Settings settings = arguments.config ? read_scenario(*arguments.config) : Settings();
  override_settings(settings, arguments.flags);
  RunOptions options = profile_options(settings);
  options.command = repeat_command("profile", arguments.given);
  const FinishedRun finished = run_trace(options);
  return exit_code_as_aiperf(finished, report_finished(finished, options, false));
}

}  // namespace

Command profile_command() {
  const auto arguments = std::make_shared<ProfileArguments>();
  Flags flags{option("-f,--config", "FILE", "A scenario file, which the other options override",
                     arguments->config, as_text)};
  for (const AiperfOption& known : aiperf_options()) {
    if (!known.flags.empty()) flags.push_back(flag_for(known, arguments->flags));
  }
  Command command{
      "profile",
      "Run with AIPerf's options, defaults and exit codes",
      {{"Options", flags}},
      "  replay profile --model M --url HOST:8000 --streaming --input-file trace.jsonl "
      "--fixed-schedule\n"
      "  replay profile --config scenario.yaml --url HOST:8000 --model M --concurrency 512\n",
      [arguments] { return profile(*arguments); }};
  note_when_given(command.groups, arguments->given);
  return command;
}

}  // namespace replay
