#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "spec/command.hpp"

namespace replay {

/// One of AIPerf's settings, as a flag or a scenario file gave it.
struct AiperfSetting {
  std::vector<std::string> values;
  std::string place;  // "--url" or "mix.yaml:7: endpoint.url".
  bool from_file = false;
  std::string file;  // That holds it.
};

/// By their path below `benchmark` in snake case, in which "dataset", "phase" and "warmup" stand
/// for the one dataset and the two phases.
using AiperfSettings = std::map<std::string, AiperfSetting, std::less<>>;

struct AiperfOption {
  enum class Effect : uint8_t {
    used,
    on_trees,
    on_lanes,
    on_synthetic,
    none,     // It is about AIPerf's own processes.
    differs,  // The load is the same without it, but something else is not.
    unsupported,
  };

  std::string_view key;
  std::string_view flags;  // With commas between, the main one last. Empty if only files have it.
  /// How help calls its value, ending in "..." if it takes several; or "=" and what a switch sets.
  std::string_view value;
  std::string_view help;
  Effect effect = Effect::used;
  InCommand in_command = InCommand::as_given;
  std::string_view idle_value;  // With it the option changes nothing, and is always accepted.
  std::string_view reason;      // Under the last two effects.
};

using Effect = AiperfOption::Effect;

std::span<const AiperfOption> aiperf_options();

/// Null for a key that AIPerf does not have.
const AiperfOption* find_option(std::string_view key);

/// Those of AIPerf's options that we do not act on.
std::vector<AiperfOption> options_without_counterpart();

/// Whether the setting has the option's idle value.
bool changes_nothing(const AiperfOption& option, const AiperfSetting& setting);

/// Reads a scenario file, with its variables filled in. Throws an Error that names the line and
/// key.
AiperfSettings read_scenario(const fs::path& file);

/// As in AIPerf, maps merge and everything else is replaced.
void override_settings(AiperfSettings& settings, const AiperfSettings& flags);

/// A bare word as JSON: a number, true, false, null, or else a string.
std::string json_of_word(std::string_view word);

}  // namespace replay
