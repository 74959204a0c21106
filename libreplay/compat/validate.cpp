#include "compat/validate.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/log.hpp"
#include "ingest/load.hpp"

namespace replay {

AiperfValidation validate_as_aiperf(const fs::path& file) {
  if (!is_present(file) || is_folder(file))
    return {false, fmt::format("Validation failed: {} is not a file.\n", file.string())};
  Findings findings;
  const size_t rows = check_rows(file, findings);
  if (findings.fault_count == 0) {
    log::notice(
        fmt::format("`replay validate {}` checks the blocks and timestamps too", file.string()));
    return {true, fmt::format("Validation passed: {} rows are Mooncake-compatible.\n", rows)};
  }
  findings.faults.resize(std::min<size_t>(findings.faults.size(), 10));
  std::string text = fmt::format("Validation failed with {} error(s):\n", findings.faults.size());
  for (const Fault& fault : findings.faults) {
    text += fmt::format("  Line {}: {}{}\n", fault.line,
                        fault.field.empty() ? "" : fault.field + ": ", fault.message);
  }
  return {false, text};
}

}  // namespace replay
