#pragma once

#include <string>

#include "page/page.hpp"

namespace replay {

/// A figure for each chart: its title, legend and drawing, and the values that the script shows on
/// hover.
std::string draw_charts(const Charts& charts);

std::string draw_whisker(const Whisker& whisker);
std::string draw_timeline(const Timeline& timeline);

/// A round number of seconds between the ticks of a time axis.
double clock_step(double at_least);

}  // namespace replay
