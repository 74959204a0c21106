#pragma once

#include <string>

#include "calibrate/calibrate.hpp"
#include "page/page.hpp"

namespace replay {

Page calibration_page(const Calibrated& calibrated);
std::string calibration_json(const Calibrated& calibrated);

}  // namespace replay
