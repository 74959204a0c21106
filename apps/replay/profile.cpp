#include "aiperf/profile.hpp"

#include <memory>

#include "aiperf/exit_rules.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "run/repeat.hpp"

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
          .several = several,
          .repeat = option.repeat};
}

int profile(const ProfileArguments& arguments) {
  Settings settings = arguments.config ? read_scenario(*arguments.config) : Settings();
  override_settings(settings, arguments.flags);
  RunOptions options = profile_options(settings);
  options.command = repeat_command("profile", arguments.given, "--random-seed");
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
      {{"Options", flags}},
      "  replay profile --model M --url HOST:8000 --streaming --input-file trace.jsonl "
      "--fixed-schedule\n"
      "  replay profile --config scenario.yaml --url HOST:8000 --model M --concurrency 512\n",
      [arguments] { return profile(*arguments); }};
  note_when_given(command.groups, arguments->given);
  return command;
}

}  // namespace replay
