#include "report/calibration_report.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/system.hpp"

namespace replay {
namespace {

std::string reproduction_text(const Calibrated& calibrated, Palette palette) {
  Table table{{"The run, played through the model", "measured", "SIMULATED", "error"}};
  for (std::string& heading : table.front()) heading = palette.paint(heading, Colour::bold);
  for (const Reproduced& figure : calibrated.latencies) {
    table.push_back({figure.label + ", ms", format_number(figure.measured),
                     format_number(figure.simulated),
                     fmt::format("{:+.1f}%", 100 * figure.error())});
  }
  if (const auto& hits = calibrated.hit_rate) {
    table.push_back({hits->label, format_percent(hits->measured), format_percent(hits->simulated),
                     fmt::format("{:+.1f} pt", 100 * (hits->simulated - hits->measured))});
  }
  if (const auto& count = calibrated.preemptions) {
    table.push_back({count->label, fmt::format("{:.0f}", count->measured),
                     fmt::format("{:.0f}", count->simulated), ""});
  }
  return table.size() > 1 ? '\n' + format_table(table, 1) : "";
}

std::string constants_text(serving::StepTime step_time, const serving::Calibration& calibration) {
  Table table;
  for (const serving::Setting& setting : settings_of(step_time)) {
    table.push_back({std::string(setting.key), setting.get(), std::string(setting.help)});
    if (std::ranges::count(calibration.unidentified, setting.key) == 0) continue;
    table.push_back(
        {"", "",
         fmt::format("  not identified; it takes a run with {}", run_that_shows(setting.key))});
  }
  return '\n' + format_table(table, 3);
}

}  // namespace

std::string calibration_text(const Calibrated& calibrated, Palette palette) {
  const serving::Model& model = calibrated.model;
  const serving::Calibration& calibration = *model.calibration;
  std::string text =
      calibrated.misfit
          ? fmt::format("{}  Simulations like this run give cache figures and no latencies:\n{}.\n",
                        palette.paint("BAD FIT", Colour::yellow), *calibrated.misfit)
          : fmt::format("{}  On the run's {}, TTFT and ITL are within {} at p50 and p90.\n",
                        palette.paint("GOOD FIT", Colour::green),
                        count_of(calibrated.requests, "request"),
                        format_percent(calibration.error));
  text += fmt::format("The run had {}.\n", describe(model.deployment));
  text += reproduction_text(calibrated, palette);
  if (model.has_times()) text += constants_text(*model.step_time, calibration);
  if (!calibration.notes.empty()) text += '\n';
  for (const std::string& note : calibration.notes)
    text += fmt::format("  {} {}\n", palette.paint("warning:", Colour::yellow), note);
  return text;
}

std::string calibration_json(const Calibrated& calibrated) {
  serving::Model model = calibrated.model;
  const serving::Calibration& calibration = *model.calibration;
  std::vector<Reproduced> figures = calibrated.latencies;
  for (const auto& figure : {calibrated.hit_rate, calibrated.preemptions}) {
    if (figure) figures.push_back(*figure);
  }
  return json_document([&](JsonWriter& json) {
    json.field("replay_version", version());
    json.field("run", calibration.run);
    json.field("requests", calibrated.requests);
    json.field("fits", calibration.fits);
    json.field("reason", calibrated.misfit);
    json.field("error",
               calibrated.latencies.empty() ? std::nullopt : std::optional(calibration.error));
    write_settings(json.key("deployment"), settings_of(model.deployment));
    if (model.has_times()) {
      write_settings(json.key("step_time"), settings_of(*model.step_time));
    } else {
      json.field("step_time", std::nullopt);
    }
    json.key("reproduced").object([&] {
      for (const Reproduced& figure : figures) {
        json.key(figure.key).object([&] {
          json.field("measured", figure.measured);
          json.field("simulated", figure.simulated);
        });
      }
    });
    json.key("unidentified").objects(calibration.unidentified, [&](const std::string& key) {
      json.field("constant", key);
      json.field("needs_run_with", run_that_shows(key));
    });
    json.field("warnings", calibration.notes);
  });
}

}  // namespace replay
