#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiment/compare/comparison.hpp"
#include "results/result.hpp"
#include "spec/settings.hpp"

namespace replay {

/// Those that can bear on both runs.
std::vector<Difference> differences_in_load(const RunInfo& a, const RunInfo& b);

/// What, other than the server, could explain a change from one run to the other.
std::vector<std::string> differences_between(const Result& a, const Result& b);

/// Whether both have the same kinds and, at a trace's own times, as many rows. Otherwise their
/// throughputs are those of different work.
bool play_same_rows(const RunData& a, const RunData& b);

/// What makes one run's load heavier than the other's, if anything does: "the speed".
std::optional<std::string_view> difference_in_weight(const RunData& a, const RunData& b);

/// Whether the run was killed or interrupted, so that the rows it lacks say nothing of its server.
bool was_abandoned(const Result& result);

/// Whether one run is measured and the other is its simulation: of the same load, and of the same
/// deployment as far as the measured run shows it.
bool is_model_of_other(const RunData& a, const RunData& b);

/// What the changes mean if one run is simulated and the other is not.
std::vector<std::string> warnings_of_simulations(const RunData& a, const RunData& b);

/// How far the simulated side of a change is from the measured one: relative to it or, for a share,
/// as a difference.
std::optional<double> model_error(const Change& change, bool a_is_simulated);

}  // namespace replay
