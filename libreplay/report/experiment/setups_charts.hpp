#pragma once

// The charts of an experiment that compares setups, at its highest load.

#include "experiment/ranking.hpp"
#include "page/page.hpp"

namespace replay {

/// Cost against latency where the GPUs are known, and otherwise each objective against the axis.
Charts objective_charts(const Ranking& ranking);
/// Capacity, goodput and hits against the axis.
Section axis_section(const Ranking& ranking);

}  // namespace replay
