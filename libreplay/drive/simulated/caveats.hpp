#pragma once

#include <string>
#include <vector>

#include "record/run_info.hpp"
#include "serving/worker.hpp"

namespace replay {

/// Where a simulation went beyond what its model was calibrated on, and what it had to assume.
/// `counts` are those of the whole simulation.
std::vector<std::string> caveats_of(const serving::Model& model, const Load& load,
                                    const serving::Counts& counts);

/// Nothing if the model had no rivals, or made no step.
std::optional<StepTimeBand> band_of(const serving::Counts& counts);

/// Adds what is assumed of LoRA adapters, if the rows ask for several models.
void note_adapters(const Trace& trace, const serving::Deployment& deployment,
                   std::vector<std::string>& caveats);

}  // namespace replay
