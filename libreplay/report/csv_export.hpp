#pragma once

#include <span>
#include <string>

#include "results/result.hpp"
#include "results/summary.hpp"

// The summary as AIPerf's CSV, with rows for each kind after its own.

namespace replay {

std::string csv_quoted(std::string text);

std::string summary_csv(const RunData& run, const Figures& overall,
                        std::span<const Group> kinds = {});

}  // namespace replay
