#pragma once

#include <string>
#include <vector>

#include "results/verdict/stalls.hpp"
#include "results/verdict/verdict.hpp"

namespace replay {

/// "60 requests in a row could not connect, from 1:40 to 2:39".
std::string describe_outage(const RunData& run, const Outage& outage);

/// What does not make a run invalid, but changes how its figures should be read.
std::vector<std::string> warnings_about(const RunData& run, const RowCounts& rows,
                                        const Delivery& delivery, const std::vector<Span>& stalls);

}  // namespace replay
