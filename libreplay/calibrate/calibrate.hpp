#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calibrate/measurement.hpp"

namespace replay {

/// One figure of a measurement, and what the model makes of it.
struct Reproduced {
  std::string key;
  std::string label;
  double measured = 0;
  double simulated = 0;
  /// The largest error that is no bad fit. Nothing for a figure that is not judged.
  std::optional<double> limit;

  [[nodiscard]] double error() const { return (simulated / measured) - 1; }
};

/// One measurement, played through the model.
struct Reproduction {
  std::string name;
  bool is_of_curve = false;
  uint64_t requests = 0;
  std::vector<Reproduced> figures;  // Its latencies in ms, and for a curve its throughput.
  std::optional<Reproduced> hit_rate, preemptions;
};

struct Calibrated {
  serving::Model model;  // Its deployment is that of the first measurement.
  std::vector<Reproduction> reproductions;
  std::optional<std::string> misfit;  // Why the model gives no latencies, if so.

  /// The error up to which a fit is called good.
  static constexpr double good_error = 0.1;
};

/// Fits one model to them all. `name` is for them all too.
Calibrated calibrate(std::vector<Measurement> measurements, const std::string& name);

}  // namespace replay
