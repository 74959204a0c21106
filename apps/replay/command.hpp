#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace replay {

/// An option or, if its name has no dash, an argument.
struct Flag {
  std::string name;                           // "--out", "-o,--out" or "TRACE".
  std::string value;                          // How help calls its value. Empty for a switch.
  std::string help;                           // Without it the flag is not listed.
  std::function<void(std::string_view)> set;  // Throws an Error for a bad value.
  bool repeatable = false;
  bool required = false;
  /// It takes all the words up to the next option; with "[" in `value`, even none.
  bool several = false;

  /// "--out" for "-o,--out".
  [[nodiscard]] std::string long_name() const { return name.substr(name.rfind(',') + 1); }
};

using Flags = std::vector<Flag>;

struct FlagGroup {
  std::string title;
  Flags flags;
};

/// A subcommand as plain data. Its flags write to state that `run` owns.
struct Command {
  std::string name;
  std::string summary;
  std::vector<FlagGroup> groups;
  std::string examples;
  std::function<int()> run;
  /// The long names of the flags that --help shows. With none, it shows all, as --help-all does.
  std::vector<std::string> most_used;
};

/// A flag that stores `parse(text)`.
Flag option(std::string name, std::string value, std::string help, auto& target, auto parse) {
  return {std::move(name), std::move(value), std::move(help),
          [&target, parse](std::string_view text) { target = parse(text); }};
}

/// A flag with no value, that stores `value`.
inline Flag toggle(std::string name, std::string help, bool& target, bool value = true) {
  return option(std::move(name), "", std::move(help), target,
                [value](std::string_view /*text*/) { return value; });
}

inline Flag repeatable(Flag flag) {
  flag.repeatable = true;
  return flag;
}

inline Flag required(Flag flag) {
  flag.required = true;
  return flag;
}

/// Parses the command line and runs the command that it names.
int run_command_line(const std::vector<Command>& commands, int argc, const char* const* argv);

Command run_command();
Command validate_command();
Command analyze_command();
Command convert_command();
Command record_command();
Command pin_command();
Command synth_command();
Command stub_command();
Command report_command();
Command compare_command();
Command profile_command();
Command fetch_command();
Command sweep_command();
Command merge_command();
Command calibrate_command();
Command simulate_command();
/// Of `others`, and of itself.
Command generate_command(const std::vector<Command>& others);

}  // namespace replay
