#include "flags.hpp"

#include <algorithm>
#include <utility>

#include "compat/translate.hpp"

namespace replay {
namespace {

Flag flag_of(const Setting& setting, RunSpec& spec) {
  const auto apply = [&setting, &spec](std::string_view text) {
    set(spec, setting.flag(), text);
    // It is the first setting, so that the others override the file.
    if (setting.flag() == "--config") apply_scenario_file(*spec.scenario_file, spec);
  };
  return {setting.names, setting.value, setting.help, apply, setting.repeatable};
}

}  // namespace

Flags operator+(Flags first, const Flags& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<FlagGroup> setting_flags(RunSpec& spec, CommandSet command) {
  std::vector<FlagGroup> groups;
  for (const Setting& setting : all_settings()) {
    if ((setting.commands & command) != 0)
      group_titled(groups, setting.section).push_back(flag_of(setting, spec));
  }
  return groups;
}

Flags setting_flags(RunSpec& spec, std::initializer_list<std::string_view> names) {
  Flags flags;
  for (const std::string_view name : names) flags.push_back(flag_of(*find_setting(name), spec));
  return flags;
}

Flags& group_titled(std::vector<FlagGroup>& groups, std::string_view title) {
  const auto found = std::ranges::find(groups, title, &FlagGroup::title);
  return (found != groups.end() ? *found : groups.emplace_back(FlagGroup{std::string(title)}))
      .flags;
}

Flag folders_flag(std::string help, std::vector<fs::path>& folders) {
  const auto add = [&](std::string_view text) { folders.emplace_back(parse_text(text)); };
  return required(repeatable({"DIR", "DIR", std::move(help), add}));
}

}  // namespace replay
