#pragma once

#include "experiment/compare/comparison.hpp"

namespace replay {

/// From the first `runs_of_a` results to the others, where each side is one run made several
/// times. A figure is the mean of the runs' own, and its interval comes from how they differ. That
/// takes in the noise between runs, which the rows of one run cannot show. Throws as compare_runs.
Comparison compare_repeats(const Results& results, size_t runs_of_a,
                           const std::vector<Gate>& gates);

}  // namespace replay
