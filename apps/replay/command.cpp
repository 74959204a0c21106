#include "command.hpp"

#include <algorithm>

#include <CLI/CLI.hpp>

#include "base/error.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "help.hpp"
#include "output.hpp"

namespace replay {
namespace {

struct Declared {
  const Flag* flag;
  CLI::Option* option;

  [[nodiscard]] std::string name() const { return flag->long_name(); }
};

std::vector<Declared> declare(CLI::App& app, const Command& command) {
  std::vector<Declared> declared;
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      CLI::Option* option = flag.value.empty() ? app.add_flag(flag.name)->disable_flag_override()
                                               : app.add_option(flag.name)->expected(1);
      if (flag.repeatable && !flag.name.starts_with('-'))
        option->expected(1, -1)->allow_extra_args();
      if (flag.several)
        option->expected(flag.value.starts_with('[') ? 0 : 1, -1)->allow_extra_args();
      declared.push_back({&flag, option->take_all()});
    }
  }
  return declared;
}

bool lists_flag(const Command& command, std::string_view name) {
  return std::ranges::any_of(command.groups, [&](const FlagGroup& group) {
    return std::ranges::any_of(group.flags, [&](const Flag& flag) {
      return !flag.help.empty() && std::ranges::count(split(flag.name, ','), name) > 0;
    });
  });
}

/// Shows only an unknown flag's name, and no stray word: either may be followed by, or be, a key.
[[noreturn]] void reject(const std::vector<std::string>& extras, const Command& command,
                         const std::vector<Declared>& declared,
                         const std::vector<Command>& commands) {
  const auto flag =
      std::ranges::find_if(extras, [](const auto& text) { return text.starts_with('-'); });
  if (flag == extras.end()) {
    fail("there is an argument too many; quote a value that has spaces (see `replay {} --help`)",
         command.name);
  }
  std::vector<std::string> names(declared.size());
  std::ranges::transform(declared, names.begin(), &Declared::name);
  const std::string name =
      printable(flag->substr(0, flag->starts_with("--") ? flag->find('=') : 2), 60);
  // Another command's flag is no slip of the finger: --seed does not mean --speed.
  const bool is_real =
      std::ranges::any_of(commands, [&](const Command& other) { return lists_flag(other, name); });
  const std::string hint = is_real ? "" : suggestion(name, names);
  fail("{} is not an option of `replay {}`{}", name, command.name,
       hint.empty() ? "; see its --help-all" : hint);
}

void apply(const Declared& declared, const Command& command) {
  const Flag& flag = *declared.flag;
  const std::vector<std::string>& values = declared.option->results();
  if (flag.required && values.empty()) {
    fail("{} is missing; see `replay {} --help`", declared.name(), command.name);
  }
  // The last value wins, so that a wrapper script's defaults can be overridden.
  for (const std::string& value : std::span(values).last(
           flag.repeatable ? values.size() : std::min<size_t>(values.size(), 1))) {
    try {
      if (value.starts_with("--") && flag.name.starts_with('-')) {
        fail("its {} is missing; give one before the next option", flag.value);
      }
      flag.set(value);
    } catch (const Error& error) {
      fail("{}: {}", declared.name(), error.what());
    }
  }
}

int parse_and_run(const Command& command, const std::vector<Command>& commands,
                  std::vector<std::string> arguments) {
  CLI::App app;
  app.allow_extras();
  app.set_help_all_flag("--help-all");
  const std::vector<Declared> declared = declare(app, command);
  try {
    std::ranges::reverse(arguments);  // CLI11 takes them from the back.
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    print(command_help(command, Listed::most_used));
    return exit_valid;
  } catch (const CLI::CallForAllHelp&) {
    print(command_help(command, Listed::all));
    return exit_valid;
  } catch (const CLI::ParseError& error) {
    fail("{}; see `replay {} --help-all`", printable(error.what()), command.name);
  }
  std::vector<std::string> extras = app.remaining();
  std::erase(extras, "--");
  if (!extras.empty()) reject(extras, command, declared, commands);
  for (const Declared& flag : declared) apply(flag, command);
  return command.run();
}

}  // namespace

int run_command_line(const std::vector<Command>& commands, int argc, const char* const* argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.empty()) fail("name a command\n\n{}", trim(program_help(commands)));
  if (arguments.size() == 2 && arguments.front() == "help")
    arguments = {arguments.back(), "--help"};
  const std::string name = arguments.front();
  if (is_one_of(name, {"--help", "--help-all", "-h", "help", "--version"})) {
    print(name == "--version" ? fmt::format("replay {}\n", version()) : program_help(commands));
    return exit_valid;
  }
  const auto command = std::ranges::find(commands, name, &Command::name);
  if (command == commands.end()) {
    std::vector<std::string> names(commands.size());
    std::ranges::transform(commands, names.begin(), &Command::name);
    const std::string hint = suggestion(name, names);
    fail("{} is not a command{}", in_quotes(name.substr(0, name.find('='))),
         hint.empty() ? "; use one of " + join(names, ", ") : hint);
  }
  return parse_and_run(*command, commands, {arguments.begin() + 1, arguments.end()});
}

}  // namespace replay
