#pragma once

// Flags that several commands take.

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"
#include "command.hpp"
#include "spec/settings.hpp"

namespace replay {

inline auto as_count(uint32_t min, uint32_t max) {
  return [=](std::string_view text) { return static_cast<uint32_t>(parse_count(text, min, max)); };
}

Flags operator+(Flags first, const Flags& second);

/// The flags of the settings that a command takes, in their sections. They write to `spec`.
std::vector<FlagGroup> setting_flags(RunSpec& spec, CommandSet command);
/// The flags of a few settings, by their long names.
Flags setting_flags(RunSpec& spec, std::initializer_list<std::string_view> names);

/// The flags under this title, which is added if it is not there.
Flags& group_titled(std::vector<FlagGroup>& groups, std::string_view title);

/// DIR...
Flag folders_flag(std::string help, std::vector<fs::path>& folders);

}  // namespace replay
