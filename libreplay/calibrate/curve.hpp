#pragma once

// A published curve: a CSV with a row for each load, which has means and no requests.

#include <string>
#include <vector>

#include "base/files.hpp"
#include "calibrate/playback.hpp"
#include "serving/model_fields.hpp"

namespace replay {

struct CurveRow {
  uint32_t line = 0;
  uint32_t input_tokens = 0;
  uint32_t output_tokens = 0;
  uint32_t concurrency = 0;  // Or else it has a rate.
  double rate = 0;
  uint32_t requests = 0;
  Means measured;
  serving::Overrides settings;  // From the columns that are named as in a model file.

  /// "1,024 in, 128 out, 16 at a time".
  [[nodiscard]] std::string describe() const;
};

/// Throws an Error that names the file, the line and the column.
std::vector<CurveRow> read_curve(const fs::path& file);

/// Requests for the row's load: a closed loop, or Poisson arrivals. Their lengths lie evenly within
/// `spread` of the row's, as a share of it.
PastRun past_run_of(const CurveRow& row, double spread);

}  // namespace replay
