#include "aiperf/profile.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include "aiperf/exit_rules.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "run/repeat.hpp"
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
    {"--ca-file", "--extra", "--force", "--insecure", "--kv-offload", "--lock", "--loop",
     "--max-error-rate", "--max-length-error", "--min-coverage", "--no-ignore-eos",
     "--no-include-usage", "--no-stream", "--proxy", "--sessions", "--sha256", "--threads",
     "--time-unit"});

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

int profile(ProfileArguments& arguments) {
  Settings settings = arguments.config ? read_scenario(*arguments.config) : Settings();
  override_settings(settings, arguments.flags);
  RunOptions& options = arguments.run.options;
  options = profile_options(settings);
  for (const auto& [flag, value] : arguments.borrowed) flag.set(value);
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
      {{"Options", flags}, {"As for `replay run`", borrowed_flags(*arguments)}},
      "  replay profile --model M --url HOST:8000 --streaming --input-file trace.jsonl "
      "--fixed-schedule\n"
      "  replay profile --config scenario.yaml --url HOST:8000 --model M --concurrency 512\n",
      [arguments] { return profile(*arguments); }};
  note_when_given(command.groups, arguments->given);
  return command;
}

}  // namespace replay
