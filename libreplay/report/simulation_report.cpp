#include "report/simulation_report.hpp"

#include <fmt/format.h>

namespace replay {
namespace {

std::string describe_calibration(const SimulationInfo& simulation) {
  if (!simulation.calibrated_on) return "The model was not calibrated on a run.";
  return fmt::format("The model was calibrated on {}{}.", *simulation.calibrated_on,
                     simulation.fit_error
                         ? ", and reproduces it within " + format_percent(*simulation.fit_error) +
                               " at p50 and p90"
                         : "");
}

}  // namespace

std::string describe_simulation(const SimulationInfo& simulation) {
  return fmt::format("SIMULATED, not measured: {}. {}", describe(simulation.deployment),
                     describe_calibration(simulation));
}

std::string simulation_text(const SimulationInfo& simulation, Palette palette) {
  std::string text = palette.paint(describe_simulation(simulation), Colour::yellow) + '\n';
  if (!simulation.caveats.empty()) text += "Outside the calibration:\n";
  for (const std::string& caveat : simulation.caveats) text += fmt::format("  - {}\n", caveat);
  return text;
}

void add_simulation_notes(Section& section, const SimulationInfo& simulation,
                          const std::string& label) {
  section.parts.emplace_back(
      Note{(label.empty() ? "" : label + " is ") + describe_simulation(simulation), Tone::warning});
  Grid caveats{.caption = "Outside the calibration" + (label.empty() ? "" : ", for " + label)};
  for (const std::string& caveat : simulation.caveats) caveats.rows.push_back({caveat});
  section.add(std::move(caveats));
}

void write_source(JsonWriter& json, const SimulationInfo& simulation) {
  json.field("source", source_names.at(static_cast<size_t>(Source::simulation)));
  json.field("notice", describe_simulation(simulation));
  write_simulation(json, simulation);
}

}  // namespace replay
