#pragma once

#include <string>
#include <vector>

#include "results/verdict/verdict.hpp"

namespace replay {

/// What does not make a run invalid, but changes how its figures should be read.
std::vector<std::string> warnings_about(const RunData& run, const RowCounts& rows,
                                        const Delivery& delivery, const std::vector<Span>& stalls);

}  // namespace replay
