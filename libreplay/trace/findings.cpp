#include "trace/findings.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace replay {

std::string Fault::located_in(std::string_view file) const {
  return fmt::format("{}{}: {}{}", file, line > 0 ? fmt::format(":{}", line) : "",
                     field.empty() ? "" : field + ": ", message);
}

void Findings::add(Fault fault) {
  ++fault_count;
  const auto place = std::ranges::upper_bound(faults, fault.line, {}, &Fault::line);
  faults.insert(place, std::move(fault));
  if (faults.size() > listed_faults) faults.pop_back();
}

std::string Findings::list_faults(std::string_view file) const {
  std::vector<std::string> lines;
  lines.reserve(faults.size() + 1);
  for (const Fault& fault : faults) lines.push_back(fault.located_in(file));
  if (fault_count > faults.size()) {
    lines.push_back("... and " + count_of(fault_count - faults.size(), "more fault"));
  }
  return join(lines, "\n");
}

void Findings::log_remarks() const {
  for (const std::string& notice : notices) log::notice(notice);
  for (const std::string& warning : warnings) log::warning(warning);
}

}  // namespace replay
