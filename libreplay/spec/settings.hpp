#pragma once

// The table of a run's settings, and what follows from it: setting one from text, refusing those
// that have no effect, and the differences between two runs.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spec/run_spec.hpp"

namespace replay {

struct FieldReader;
struct FieldWriter;

/// A set of the commands that take a setting. `sweep` takes those of `run`.
using CommandSet = unsigned;
inline constexpr CommandSet in_validate = 1;
inline constexpr CommandSet in_analyze = 2;
inline constexpr CommandSet in_run = 4;
inline constexpr CommandSet in_simulate = 8;
inline constexpr CommandSet in_stub = 16;
inline constexpr CommandSet in_calibrate = 32;

enum class SettingRole : uint8_t {
  run,
  incidental,  // It changes no result, so an experiment can be resumed with another value.
  stub,        // It is passed on to the stub.
  model,       // Only a model of a deployment takes it.
};

/// A condition without which a setting has no effect.
struct Need {
  bool (*holds)(const RunSpec&, CommandSet) = nullptr;
  std::string_view otherwise;  // It follows the flag's name in the message.
};

/// How a setting is kept in the `options` of run.json.
struct Recorded {
  std::string key;
  bool of_lanes = false;  // It stands in the object `lanes`, which only a run in lanes has.
  /// What a message calls the setting if it shapes the load, and otherwise "".
  std::string_view load_label;
  std::function<void(FieldWriter&, std::string_view key, const RunInfo&)> write;
  std::function<void(FieldReader&, std::string_view key, RunInfo&)> read;
  std::function<std::string(const RunInfo&)> text;
};

struct Setting {
  std::string names;  // "--speed", "-o,--out" or "TRACE". Empty if only run.json has it.
  std::string value;  // What help calls the value. Empty for a switch.
  std::string help;
  std::string_view section;
  CommandSet commands = 0;
  SettingRole role = SettingRole::run;
  bool repeatable = false;
  InCommand in_command = InCommand::as_given;
  std::function<void(RunSpec&, std::string_view)> apply;  // Throws an Error for a bad value.
  std::vector<Need> needs;
  std::optional<Recorded> recorded;

  /// The long name.
  [[nodiscard]] std::string_view flag() const {
    return std::string_view(names).substr(names.rfind(',') + 1);
  }
};

/// In the order of the help, which is also the order in which flags are applied.
const std::vector<Setting>& all_settings();
/// Null if there is no such flag.
const Setting* find_setting(std::string_view flag);

/// Changes `spec` as if the user had given this flag, which exists, after the others. Throws an
/// Error for a bad value.
void set(RunSpec& spec, std::string_view flag, std::string_view value = "");
/// Takes a flag off the list of those given. What it has set in `spec` stays.
void forget(RunSpec& spec, std::string_view flag);

/// Throws an Error, with the reason, for a flag that was given and has no effect in this command.
void refuse_unused(const RunSpec& spec, CommandSet command);

/// The flags that make `replay stub` the server that a dry run expects.
std::vector<std::string> stub_arguments(const RunSpec& spec);

/// A setting that has one value in a run and another in a second, in words.
struct Difference {
  std::string_view what;
  std::string first;
  std::string second;
};

/// Goes through the trace, its shaping, and each setting that shapes the load.
std::vector<Difference> load_differences(const RunInfo& first, const RunInfo& second);
/// Whether the two runs dropped and changed the same rows of their trace.
bool same_shaping(const RunInfo& first, const RunInfo& second);
/// A setting by which a run that is planned, the `second`, would differ from one that was made,
/// whether or not it shapes the load. The order of flags does not matter, nor an incidental one.
std::optional<std::string> first_difference(const RunInfo& first, const RunInfo& second);

}  // namespace replay
