#pragma once

// Further questions to a model, which are answered by simulations that keep no folder.

#include <functional>
#include <optional>

#include "experiment/experiment.hpp"

namespace replay {

/// As `Experiment::spec_at`, for one simulated setup.
using SpecAt = std::function<std::optional<RunSpec>(const Place&)>;

/// How far a model's step times are taken to be off, as a share.
double step_error_of(const serving::Model& model);

/// Whether a run that met its objectives also does with steps that are slower by that error.
/// Nothing for any other run.
std::optional<bool> holds_when_slower(const RunSpec& spec, const Result& result);

/// Searches for the highest load that passes, starting from `first` (default: 1x).
Sweep search_in_memory(const SpecAt& spec_at, const Search& search,
                       const std::vector<Place>& first = {});

/// The capacities with slower and with faster steps. Nothing unless the server limits `sweep`.
std::optional<CapacityBand> band_around(const Sweep& sweep, const SpecAt& spec_at,
                                        const Search& search);

}  // namespace replay
