#include "spec/settings.hpp"

#include <set>

#include "spec/run_json.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using FlagValues = std::vector<std::pair<const char*, const char*>>;

/// What a run with these flags would record of them.
RunInfo run_with(const FlagValues& flags) {
  RunSpec spec;
  for (const auto& [flag, value] : flags) set(spec, flag, value);
  return {.command = repeat_command("run", spec.given),
          .load = {.body = spec.body, .pacing = spec.pacing, .warmup = spec.warmup},
          .rules = spec.rules};
}

TEST_CASE("each setting has a name of its own, and a flag has its help and a way to be read") {
  std::set<std::string> names;
  for (const Setting& setting : all_settings()) {
    CAPTURE(setting.names);
    if (const auto& recorded = setting.recorded)
      CHECK(names.insert((recorded->of_lanes ? "lanes." : "") + recorded->key).second);
    if (setting.names.empty()) continue;
    CHECK(names.insert(std::string(setting.flag())).second);
    CHECK(setting.apply);
    CHECK_FALSE(setting.help.empty());
    CHECK(setting.commands != 0);
  }
}

TEST_CASE("one declaration gives a setting its default, its record and its difference") {
  CHECK(find_setting("--timeout")->help == Has{"(default 1h)"});
  const RunInfo changed = run_with({{"--timeout", "90"}});
  CHECK(changed.command == "replay run --timeout 90");
  CHECK(to_json(changed) == Has{R"("timeout_ns": 90000000000)"});
  CHECK(first_difference(run_with({}), changed) == "the timeout was 3600 s, and is now 90 s");
}

TEST_CASE("two runs are the same experiment in any order of flags, and with any incidental ones") {
  const RunInfo first = run_with({{"--slo", "ttft=1s"},
                                  {"--slo", "itl=50"},
                                  {"--duration", "1m"},
                                  {"--kind", "it's a chat"},
                                  {"--stub", ""}});
  FlagValues second{{"--stub", ""},      {"--label", "a --kind b"}, {"--kind", "it's a chat"},
                    {"--slo", "itl=50"}, {"--duration", "60"},      {"--slo", "ttft=1s"}};
  CHECK(first_difference(first, run_with(second)) == std::nullopt);
  second.emplace_back("--ttft", "5");
  CHECK(first_difference(first, run_with(second)) == "--ttft differs");
}

TEST_CASE("a flag that is set again takes the place of the earlier one, unless it is repeatable") {
  CHECK(run_with({{"--speed", "2"}, {"--kind", "a"}, {"--kind", "b"}, {"--speed", "4"}}).command ==
        "replay run --kind a --kind b --speed 4");
}

}  // namespace
}  // namespace replay::test
