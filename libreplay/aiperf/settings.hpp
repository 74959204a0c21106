#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "run/repeat.hpp"

namespace replay {

/// One of AIPerf's settings, as a flag or a scenario file gave it.
struct Setting {
  std::vector<std::string> values;
  std::string place;  // "--url" or "mix.yaml:7: endpoint.url".
  bool from_file = false;
};

/// By their path below `benchmark` in snake case, in which "dataset", "phase" and "warmup" stand
/// for the one dataset and the two phases.
using Settings = std::map<std::string, Setting, std::less<>>;

struct AiperfOption {
  enum class Effect : uint8_t { used, on_trees, on_lanes, none, unsupported };

  std::string_view key;
  std::string_view flags;  // With commas between, the main one last. Empty if only files have it.
  /// How help calls its value, ending in "..." if it takes several; or "=" and what a switch sets.
  std::string_view value;
  std::string_view help;
  Effect effect = Effect::used;
  Repeat repeat = Repeat::as_given;
};

std::span<const AiperfOption> aiperf_options();

/// Null for a key that AIPerf does not have.
const AiperfOption* find_option(std::string_view key);

/// Reads a scenario file, with its variables filled in. Throws an Error that names the line and
/// key.
Settings read_scenario(const fs::path& file);

/// As in AIPerf, maps merge and everything else is replaced.
void override_settings(Settings& settings, const Settings& flags);

/// A bare word as JSON: a number, true, false, null, or else a string.
std::string json_of_word(std::string_view word);

}  // namespace replay
