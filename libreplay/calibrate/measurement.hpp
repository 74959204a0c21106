#pragma once

// What a model is fitted to: a real run or a row of a curve, each with its own deployment.

#include <optional>
#include <string>
#include <vector>

#include "calibrate/curve.hpp"
#include "ingest/load.hpp"

namespace replay {

struct CalibrateOptions {
  std::vector<fs::path> sources;  // Run folders, and CSV files of curves.
  std::optional<TraceOptions> trace;
  bool trace_is_a_guess = false;  // Ignore `trace` if the run did not send it.
  serving::Overrides overrides;   // What the deployment was.
};

struct Measurement {
  std::string name;
  PastRun run;
  serving::Deployment deployment;
  serving::Overrides known;  // The settings that were given or shown. The others may be inferred.
  std::optional<CurveRow> row;
  std::vector<std::string> notes;

  // Of a real run, if it tells.
  std::string model;
  std::optional<double> hit_rate, preemptions;
  std::optional<double> tokens_a_chunk;  // If speculation may be the reason for several.
};

// These throw an Error if the deployment cannot be modelled.

Measurement measurement_of(const RunData& run, const fs::path& folder,
                           const CalibrateOptions& options);
/// Also if they are not all of one engine and one model.
std::vector<Measurement> read_measurements(const CalibrateOptions& options);

}  // namespace replay
