#include "help.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "base/terminal.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

constexpr size_t help_column = 29;
constexpr size_t page_width = 100;

std::string flag_entry(const Flag& flag) {
  std::string line =
      fmt::format("  {} {}", flag.name, flag.name.starts_with('-') ? flag.value : "");
  replace_all(line, ",", ", ");
  std::string text;
  if (line.size() > 2 * help_column - 10) text = std::exchange(line, "") + '\n';
  line.resize(std::max(line.size(), help_column - 1), ' ');
  for (const std::string_view word : split(flag.help, ' ')) {
    if (line.size() + word.size() >= page_width) {
      text += std::exchange(line, std::string(help_column - 1, ' ')) + '\n';
    }
    line.append(" ").append(word);
  }
  return text + line + '\n';
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best =
          std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string program_help(const std::vector<Command>& commands) {
  Table table;
  for (const Command& command : commands) table.push_back({command.name, command.summary});
  return fmt::format(
      R"(Replay LLM traffic traces against inference servers, at the traces' own timestamps.

Usage: replay COMMAND [OPTIONS]

Commands:
{}
Examples:
  replay validate synthetic-enterprise-1h
  replay run synthetic-enterprise-1h --stub --duration 30
  replay run synthetic-enterprise-1h --url http://HOST:8000 --concurrency 512

`replay COMMAND --help` lists a command's options, and `replay --version` prints the version.
Exit codes: 0 valid; 1 a check failed; 2 refused, with nothing sent; 128 + N stopped by signal N.
)",
      format_table(table, 2));
}

std::string command_help(const Command& command) {
  std::string usage = "replay " + command.name;
  std::string groups;
  for (const FlagGroup& group : command.groups) {
    groups += fmt::format("\n{}:\n", group.title);
    for (const Flag& flag : group.flags) {
      if (!flag.help.empty()) groups += flag_entry(flag);
      if (!flag.required && flag.name.starts_with('-')) continue;
      usage += flag.name.starts_with('-')
                   ? fmt::format(" {} {}", flag.name, flag.value)
                   : fmt::format(" {}{}", flag.name, flag.repeatable ? "..." : "");
    }
  }
  return fmt::format("{}.\n\nUsage: {} [OPTIONS]\n{}\nExamples:\n{}", command.summary, usage,
                     groups, command.examples);
}

std::string suggestion(std::string_view typed, const std::vector<std::string>& known) {
  const auto distance = [&](const std::string& name) { return edit_distance(typed, name); };
  const auto best = std::ranges::min_element(known, {}, distance);
  if (best == known.end() || distance(*best) > 2) return "";
  return fmt::format("; did you mean {}?", *best);
}

}  // namespace replay
