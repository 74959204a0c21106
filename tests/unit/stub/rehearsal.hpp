#pragma once

#include <vector>

#include "results/run_data.hpp"
#include "stub/options.hpp"

namespace replay::test {

struct Asked {
  Nanos due{};
  uint32_t input_length = 0;
  uint32_t output_length = 0;
};

/// A run against the stub in virtual time: its real bytes go through the real reader, and its
/// /metrics are scraped before and after. There is no probe, so the verdict alone must see a fault.
RunData rehearse(const std::vector<Asked>& rows, const StubOptions& options, RunInfo info = {});

}  // namespace replay::test
