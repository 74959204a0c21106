#pragma once

#include "results/run_data.hpp"

namespace replay {

/// Throws an Error for a deployment that the model is not of. `name` is the run's.
void refuse_unmodelled(const RunData& run, std::string_view name, bool engine_was_given);

}  // namespace replay
