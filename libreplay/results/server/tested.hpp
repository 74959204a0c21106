#pragma once

#include "results/run_data.hpp"
#include "serving/model_fields.hpp"

// What a run's folder shows of the deployment that it tested.

namespace replay {

/// As settings of the serving model. It has no pool unless all the workers showed the same one.
serving::Overrides shown_settings(const RunData& run);

/// The engine's own settings under its own names, and those of `shown_settings` that are not merely
/// inferred. The name is empty if the engine is not known.
EngineInfo engine_tested(const RunData& run);

}  // namespace replay
