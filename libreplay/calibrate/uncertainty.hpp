#pragma once

// What a fit has left open.

#include <string>
#include <string_view>
#include <vector>

#include "calibrate/fit.hpp"

namespace replay {

struct Uncertainty {
  /// The keys of the constants whose change the others could make up for, or that have no effect.
  std::vector<std::string> unidentified;
  /// For each of those, the fits that are about as good with it as much higher, and lower, as the
  /// measurements allow.
  std::vector<Constants> rivals;
  /// How many times as long a token may take on the link.
  double link_factor = 1;
};

Uncertainty uncertainty_of(const StepFitter& fitter, const Constants& fitted);

/// The run that would identify the constant with this key.
std::string_view run_that_shows(std::string_view key);

}  // namespace replay
