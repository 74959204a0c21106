#pragma once

#include <string>

#include "base/terminal.hpp"
#include "calibrate/calibrate.hpp"

namespace replay {

std::string calibration_text(const Calibrated& calibrated, Palette palette);
std::string calibration_json(const Calibrated& calibrated);

}  // namespace replay
