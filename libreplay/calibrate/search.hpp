#pragma once

#include <string>
#include <vector>

#include "calibrate/uncertainty.hpp"

namespace replay {

struct Fitted {
  Constants constants;
  Uncertainty uncertainty;
  std::vector<std::string> notes;  // On what was inferred.
};

/// Finds the terms and the constants that fit best, and with them the settings that the
/// measurements do not show, which it writes into their deployments.
Fitted fit_measurements(std::vector<Measurement>& measurements);

}  // namespace replay
