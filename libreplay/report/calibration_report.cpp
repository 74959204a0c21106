#include "report/calibration_report.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/system.hpp"

namespace replay {
namespace {

Grid reproduction_grid(const Calibrated& calibrated) {
  Grid grid{.heading = {"The run, played through the model", "measured", "SIMULATED", "error"}};
  for (const Reproduced& figure : calibrated.latencies) {
    grid.rows.push_back({figure.label + ", ms", format_number(figure.measured),
                         format_number(figure.simulated),
                         fmt::format("{:+.1f}%", 100 * figure.error())});
  }
  if (const auto& hits = calibrated.hit_rate) {
    grid.rows.push_back({hits->label, format_percent(hits->measured),
                         format_percent(hits->simulated),
                         fmt::format("{:+.1f} pt", 100 * (hits->simulated - hits->measured))});
  }
  if (const auto& count = calibrated.preemptions) {
    grid.rows.push_back({count->label, fmt::format("{:.0f}", count->measured),
                         fmt::format("{:.0f}", count->simulated), ""});
  }
  return grid;
}

Grid constants_grid(serving::StepTime step_time, const serving::Calibration& calibration) {
  Grid grid{.text_columns = 3};
  for (const serving::ModelField& setting : fields_of(step_time)) {
    grid.rows.push_back({std::string(setting.key), setting.get(), std::string(setting.help)});
    if (std::ranges::count(calibration.unidentified, setting.key) == 0) continue;
    grid.rows.push_back(
        {"", "",
         fmt::format("not identified; it takes a run with {}", run_that_shows(setting.key))});
  }
  return grid;
}

}  // namespace

Page calibration_page(const Calibrated& calibrated) {
  const serving::Model& model = calibrated.model;
  const serving::Calibration& calibration = *model.calibration;
  Section section{.shown = Shown::everywhere};
  if (calibrated.misfit) {
    section.add(
        Banner{Tone::warning, "BAD FIT",
               fmt::format("Simulations like this run give cache figures and no latencies:\n{}.",
                           *calibrated.misfit)});
  } else {
    section.add(Banner{
        Tone::good, "GOOD FIT",
        fmt::format("On the run's {}, TTFT and ITL are within {} at p50 and p90.",
                    count_of(calibrated.requests, "request"), format_percent(calibration.error))});
  }
  section.add(Note{fmt::format("The run had {}.", describe(model.deployment)), Tone::plain});
  section.add(reproduction_grid(calibrated));
  if (model.has_times()) section.add(constants_grid(*model.step_time, calibration));
  for (const std::string& note : calibration.notes) section.add(Warning{note});
  return {.title = "A model of " + calibration.run, .sections = {std::move(section)}};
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
    write_fields(json.key("deployment"), fields_of(model.deployment));
    if (model.has_times()) {
      write_fields(json.key("step_time"), fields_of(*model.step_time));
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
