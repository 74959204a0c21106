#pragma once

#include <string>

#include "results/causes/causes.hpp"

// An episode in words, for the verdict, the summary and the reports.

namespace replay {

/// "KV pressure".
std::string_view title_of(SlowCause cause);

/// What was seen, and what follows from it. One or two sentences.
std::string describe_evidence(const RunData& run, const Causes& causes, const Episode& episode);

/// What to try. It begins in lower case and has no full stop, as a check's remedy.
std::string advice_for(const RunData& run, const Episode& episode);

}  // namespace replay
