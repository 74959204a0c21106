#pragma once

// Further questions to a model, which are answered by simulations that keep no folder.

#include <functional>
#include <optional>

#include "experiment/experiment.hpp"

namespace replay {

/// As `Experiment::spec_at`, for one simulated setup.
using SpecAt = std::function<std::optional<RunSpec>(const Place&)>;

/// How much slower the steps of this simulation may really be, as a share: by the error of the
/// model's fit, and by what its calibration left open.
double slower_by(const serving::Model& model, const RunInfo& run);

/// Whether a run that met its objectives also does with steps that are so much slower.
/// Nothing for any other run.
std::optional<bool> holds_when_slower(const RunSpec& spec, const Result& result);

/// Searches for the highest load that passes, starting from `first` (default: 1x).
Sweep search_in_memory(const SpecAt& spec_at, const Search& search,
                       const std::vector<Place>& first = {});

/// The capacities with slower and with faster steps. Nothing unless the server limits `sweep`.
std::optional<CapacityBand> band_around(const Sweep& sweep, const SpecAt& spec_at,
                                        const Search& search);

}  // namespace replay
