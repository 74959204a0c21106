#pragma once

#include "results/run_data.hpp"
#include "serving/settings.hpp"

namespace replay {

/// The settings that a run's folder shows of its deployment. It has no pool unless all the workers
/// showed the same one.
serving::Overrides shown_settings(const RunData& run);

/// Throws an Error for a deployment that the model is not of. `name` is the run's.
void refuse_unmodelled(const RunData& run, std::string_view name, bool engine_was_given);

}  // namespace replay
