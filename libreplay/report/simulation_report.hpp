#pragma once

#include <string>

#include "base/terminal.hpp"
#include "page/page.hpp"
#include "record/run_info.hpp"

// How each output says that it is simulated, and what lies outside the calibration.

namespace replay {

/// Sentences that begin with SIMULATED, and name the deployment and the calibration.
std::string describe_simulation(const SimulationInfo& simulation);

/// Those, and a line for each caveat.
std::string simulation_text(const SimulationInfo& simulation, Palette palette);
/// The same for a page. `label` tells the run from others.
void add_simulation_notes(Section& section, const SimulationInfo& simulation,
                          const std::string& label = "");
/// The fields `source`, `notice` and `simulation`.
void write_source(JsonWriter& json, const SimulationInfo& simulation);

}  // namespace replay
