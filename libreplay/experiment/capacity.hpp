#pragma once

#include <optional>

#include "experiment/points.hpp"
#include "experiment/sweep.hpp"

// Searches for the capacity of a model, with no folders.

namespace replay {

/// How far a model's step times are taken to be off, at most: by the error of its fit, and by no
/// less than the 10% that a good fit shows on loads it has not seen.
double uncertainty_of(const serving::Model& model);
/// The same model with steps that take `factor` times as long.
serving::Model with_steps_times(serving::Model model, double factor);

/// It begins with `loads`, or else at 1.
Sweep search_model(const SweepOptions& options, const SweptTrace& trace,
                   const serving::Model& model, const std::vector<double>& loads = {});

/// The capacities with slower and with faster steps. Nothing unless the server limits `sweep`.
std::optional<CapacityBand> band_around(const Sweep& sweep, const SweepOptions& options,
                                        const SweptTrace& trace, const serving::Model& model);

}  // namespace replay
