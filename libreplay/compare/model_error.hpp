#pragma once

#include <optional>

#include "compare/comparison.hpp"

namespace replay {

/// Whether one run is measured and the other is its simulation: of the same load, and of the same
/// deployment as far as the measured run shows it.
bool is_model_of_other(const RunData& a, const RunData& b);

/// If either run is simulated: how their deployments differ, and what the changes then mean.
std::vector<std::string> warnings_of_simulations(const RunData& a, const RunData& b);

/// How far the simulated side of a change is from the measured one: relative to it or, for a share,
/// as a difference.
std::optional<double> model_error(const Change& change, bool a_is_simulated);

}  // namespace replay
