#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ingest/load.hpp"
#include "math/distribution.hpp"
#include "serving/model_fields.hpp"

namespace replay {

struct CalibrateOptions {
  fs::path folder;
  std::optional<TraceOptions> trace;
  bool trace_is_a_guess = false;  // Ignore `trace` if the run did not send it.
  serving::Overrides overrides;   // What the run's deployment was.
};

/// One figure of a run, and what the model makes of it.
struct Reproduced {
  std::string key;
  std::string label;
  double measured = 0;
  double simulated = 0;

  [[nodiscard]] double error() const { return (simulated / measured) - 1; }
};

struct Calibrated {
  serving::Model model;
  uint64_t requests = 0;
  std::vector<Reproduced> latencies;  // In ms.
  std::optional<Reproduced> hit_rate, preemptions;
  std::optional<std::string> misfit;  // Why the model gives no latencies, if so.
};

/// Throws an Error if the run or its deployment cannot be modelled.
Calibrated calibrate(const CalibrateOptions& options);

/// The run that would identify the constant with this key.
std::string_view run_that_shows(std::string_view key);

/// What --like and the deployment's flags say.
struct ModelOptions {
  std::optional<fs::path> like;  // A run folder or a model file.
  serving::Overrides overrides;
};

/// `trace` is the one to be simulated, which another tool's run may be of too. Throws an Error for
/// a deployment that could not run.
serving::Model load_model(const ModelOptions& options, const std::optional<TraceOptions>& trace);

}  // namespace replay
