#include "help.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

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

/// A letter that is missing, extra or swapped with the next costs 1. A wrong one costs 2, since it
/// often makes another word: isl, osl, itl.
size_t typing_distance(std::string_view a, std::string_view b) {
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] =
          a[i - 1] == b[j - 1] ? cost[i - 1][j - 1] : std::min(cost[i - 1][j], cost[i][j - 1]) + 1;
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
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

`replay COMMAND --help` lists the options that most people need, and `--help-all` lists them all.
`replay --version` prints the version.
Exit codes: 0 valid; 1 a check failed; 2 refused, with nothing sent; 128 + N stopped by signal N.
)",
      format_table(table, 2));
}

std::string command_help(const Command& command, Listed listed) {
  std::string usage = "replay " + command.name;
  std::vector<std::string> first(command.most_used.size());
  std::string groups;
  size_t others = 0;
  for (const FlagGroup& group : command.groups) {
    std::string entries;
    for (const Flag& flag : group.flags) {
      const auto place = std::ranges::find(command.most_used, flag.long_name());
      if (place != command.most_used.end()) {
        first[static_cast<size_t>(place - command.most_used.begin())] = flag_entry(flag);
      } else if (!flag.help.empty()) {
        entries += flag_entry(flag);
        ++others;
      }
      if (!flag.required && flag.name.starts_with('-')) continue;
      usage += flag.name.starts_with('-')
                   ? fmt::format(" {} {}", flag.name, flag.value)
                   : fmt::format(" {}{}", flag.name, flag.repeatable ? "..." : "");
    }
    if (!entries.empty()) groups += fmt::format("\n{}:\n{}", group.title, entries);
  }
  if (!first.empty() && listed == Listed::most_used)
    groups = fmt::format("\n`replay {} --help-all` shows {} more options.\n", command.name, others);
  if (!first.empty()) groups.insert(0, "\nWhat most people need:\n" + join(first, ""));
  return fmt::format("{}.\n\nUsage: {} [OPTIONS]\n{}\nExamples:\n{}", command.summary, usage,
                     groups, command.examples);
}

std::string suggestion(std::string_view typed, const std::vector<std::string>& known) {
  std::string plain = lower_case(typed);
  replace_all(plain, "_", "-");
  const auto distance = [&](const std::string& name) { return typing_distance(plain, name); };
  const auto best = std::ranges::min_element(known, {}, distance);
  const bool is_short = std::ssize(plain) - std::ranges::count(plain, '-') <= 4;
  if (best == known.end() || distance(*best) > (is_short ? 1 : 2)) return "";
  return fmt::format("; did you mean {}?", *best);
}

}  // namespace replay
