#include "trace/findings.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace replay {
namespace {

constexpr size_t listed_lines = 10;

void add_to_group(std::vector<FaultGroup>& groups, const Fault& fault) {
  auto group = std::ranges::find_if(groups, [&](const FaultGroup& known) {
    return known.first.field == fault.field && known.first.rule == fault.rule;
  });
  if (group == groups.end()) {
    if (groups.size() == Findings::listed_faults) return;
    const auto line_of = [](const FaultGroup& known) { return known.first.line; };
    group = groups.insert(std::ranges::upper_bound(groups, fault.line, {}, line_of), {fault});
  }
  if (++group->count <= listed_lines) group->lines.push_back(fault.line);
}

std::string describe_repeats(const FaultGroup& group) {
  std::string rows = fmt::format("  {} have this fault", count_of(group.count, "row"));
  if (group.lines.front() == group.lines.back()) return rows;  // An array on one line.
  return fmt::format("{}, on lines {}{}", rows, fmt::join(group.lines, ", "),
                     group.count > listed_lines ? ", ..." : "");
}

}  // namespace

std::string Fault::located_in(std::string_view trace) const {
  return fmt::format("{}{}: {}{}", file.empty() ? trace : file,
                     line > 0 ? fmt::format(":{}", line) : "", field.empty() ? "" : field + ": ",
                     message);
}

void Findings::add(Fault fault) {
  ++fault_count;
  if (fault.rule.empty()) fault.rule = fault.message;
  add_to_group(groups, fault);
  const auto place = std::ranges::upper_bound(faults, fault.line, {}, &Fault::line);
  faults.insert(place, std::move(fault));
  if (faults.size() > listed_faults) faults.pop_back();
}

std::string Findings::list_faults(std::string_view file) const {
  std::vector<std::string> lines;
  size_t unlisted = fault_count;
  for (const FaultGroup& group : groups) {
    lines.push_back(group.first.located_in(file));
    if (group.count > 1) lines.push_back(describe_repeats(group));
    unlisted -= group.count;
  }
  if (unlisted > 0) lines.push_back("... and " + count_of(unlisted, "more fault"));
  return join(lines, "\n");
}

void Findings::log_remarks() const {
  for (const std::string& notice : notices) log::notice(notice);
  for (const std::string& warning : warnings) log::warning(warning);
}

}  // namespace replay
