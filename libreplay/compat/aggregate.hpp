#pragma once

#include <optional>
#include <vector>

#include "compat/series.hpp"
#include "results/figures.hpp"

namespace replay {

/// The figures of each run of a series so far, in its order. Nothing for one that failed.
using SeriesOutcomes = std::vector<std::optional<Figures>>;

/// Writes AIPerf's files of figures across trials and across concurrencies.
void write_aggregates(const fs::path& folder, const RunSeries& series,
                      const SeriesOutcomes& outcomes);

}  // namespace replay
