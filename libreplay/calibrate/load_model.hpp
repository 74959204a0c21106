#pragma once

#include <optional>

#include "ingest/load.hpp"
#include "serving/model_fields.hpp"

namespace replay {

/// What --like and the deployment's flags say.
struct ModelOptions {
  std::optional<fs::path> like;  // A run folder or a model file.
  serving::Overrides overrides;
};

/// `trace` is the one to be simulated, which another tool's run may be of too. Throws an Error for
/// a deployment that could not run.
serving::Model load_model(const ModelOptions& options, const std::optional<TraceOptions>& trace);
/// Throws an Error for a deployment that could not run.
void override_model(const serving::Overrides& overrides, serving::Model& model);

}  // namespace replay
