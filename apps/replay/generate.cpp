#include <memory>

#include "base/error.hpp"
#include "base/system.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "reference.hpp"

namespace replay {
namespace {

using Commands = std::vector<Command>;

Flags listed_flags(const Command& command) {
  Flags flags;
  for (const FlagGroup& group : command.groups) flags = flags + group.flags;
  std::erase_if(flags,
                [](const Flag& flag) { return flag.help.empty() || !flag.name.starts_with('-'); });
  return flags;
}

std::string bash_completion(const Commands& commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const Command& command : commands) {
    names.push_back(command.name);
    cases += fmt::format("    {}) words='--help --help-all", command.name);
    for (const Flag& flag : listed_flags(command)) cases += ' ' + flag.long_name();
    cases += "' ;;\n";
  }
  return fmt::format(R"(_replay() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    words='{} --help --version'
  elif [[ $word == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  [[ -z $words ]] || mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _replay replay
)",
                     join(names, " "), cases);
}

std::string zsh_completion(const Commands& commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += "\n    " + shell_word(command.name + ':' + command.summary);
    cases += fmt::format("  {}) _arguments '*:file:_files'", command.name);
    for (const Flag& flag : listed_flags(command)) {
      std::string help = flag.help;
      for (const char* special : {"[", "]", ":"})
        replace_all(help, special, std::string("\\") + special);
      cases += " \\\n    " + shell_word(fmt::format("*{}[{}]{}", flag.long_name(), help,
                                                    flag.value.empty() ? "" : ":value:_files"));
    }
    cases += " ;;\n";
  }
  return fmt::format(R"(#compdef replay
if ((CURRENT == 2)); then
  local -a names=({})
  _describe command names
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     names, cases);
}

std::string fish_completion(const Commands& commands) {
  std::string text;
  for (const Command& command : commands) {
    text += fmt::format("complete -c replay -n __fish_use_subcommand -f -a {} -d {}\n",
                        command.name, shell_word(command.summary));
    for (const Flag& flag : listed_flags(command)) {
      text += fmt::format("complete -c replay -n '__fish_seen_subcommand_from {}' -l {}{} -d {}\n",
                          command.name, flag.long_name().substr(2), flag.value.empty() ? "" : " -r",
                          shell_word(flag.help));
    }
  }
  return text;
}

std::string roff(std::string text) {
  replace_all(text, "\\", "\\e");
  replace_all(text, "-", "\\-");
  replace_all(text, "'", "\\(aq");
  return "\\&" + text;
}

std::string man_page(const Commands& commands) {
  std::string text = fmt::format(R"(.TH REPLAY 1 "" "replay {}"
.nh
.ad l
.SH NAME
replay \- replay LLM traffic traces against inference servers
.SH SYNOPSIS
.B replay
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
.B replay
sends a trace to an OpenAI-compatible server at the trace's own timestamps, records every request, and
says whether the run counts.
Durations are written 30, 250ms, 5m or 1h, counts 200k or 3M, and shares 0.1 or 10%.
The whole manual is in share/doc/replay, under the folder that it was installed in.
.SH EXIT STATUS
0: valid. 1: a check failed. 2: refused, with nothing sent. 128 + N: stopped by signal N, with the results kept.
.SH COMMANDS
)",
                                 version());
  for (const Command& command : commands) {
    text += fmt::format(".SS replay {}\n{}.\n.PP\n.EX\n", command.name, roff(command.summary));
    for (const std::string_view example : split(trim(command.examples), '\n'))
      text += roff(std::string(trim(example))) + '\n';
    text += ".EE\n";
    for (const FlagGroup& group : command.groups) {
      for (const Flag& flag : group.flags) {
        if (flag.help.empty()) continue;
        std::string names = flag.name;
        replace_all(names, ",", ", ");
        text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(names),
                            roff(flag.name.starts_with('-') ? flag.value : ""), roff(flag.help));
      }
    }
  }
  return text;
}

}  // namespace

Command generate_command(const Commands& others) {
  const auto form = std::make_shared<std::string>();
  Command command{
      "generate",
      "Print the reference, the man page, or a shell's completion script",
      {{"Options",
        {required(option("WHAT", "WHAT", "reference (in Markdown), man, bash, zsh or fish", *form,
                         parse_text))}}},
      "  replay generate reference > reference.md\n"
      "  replay generate man > replay.1\n"
      "  source <(replay generate bash)\n"};
  Commands all = others;
  all.push_back(command);
  command.run = [form, all] {
    for (const auto& [name, write] :
         {std::pair("reference", &reference_markdown), std::pair("man", &man_page),
          std::pair("bash", &bash_completion), std::pair("zsh", &zsh_completion),
          std::pair("fish", &fish_completion)}) {
      if (*form != name) continue;
      print(write(all));
      return exit_valid;
    }
    fail("{} is not one of reference, man, bash, zsh and fish", in_quotes(*form));
  };
  return command;
}

}  // namespace replay
