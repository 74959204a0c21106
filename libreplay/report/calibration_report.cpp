#include "report/calibration_report.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/system.hpp"
#include "calibrate/uncertainty.hpp"

namespace replay {
namespace {

std::string format_error(const Reproduced& figure) {
  return fmt::format("{:+.1f}%", 100 * figure.error());
}

Grid grid_of_one(const Reproduction& run) {
  Grid grid{.heading = {"The run, played through the model", "measured", "SIMULATED", "error"}};
  for (const Reproduced& figure : run.figures) {
    grid.rows.push_back({figure.label + (figure.key.ends_with("_per_s") ? ", tok/s" : ", ms"),
                         format_number(figure.measured), format_number(figure.simulated),
                         format_error(figure)});
  }
  if (const auto& hits = run.hit_rate) {
    grid.rows.push_back({hits->label, format_percent(hits->measured),
                         format_percent(hits->simulated),
                         fmt::format("{:+.1f} pt", 100 * (hits->simulated - hits->measured))});
  }
  if (const auto& count = run.preemptions) {
    grid.rows.push_back({count->label, fmt::format("{:.0f}", count->measured),
                         fmt::format("{:.0f}", count->simulated), ""});
  }
  return grid;
}

/// A row for each, and a column for each figure that is judged.
Grid grid_of_several(const std::vector<Reproduction>& all) {
  Grid grid{.heading = {"Error of the model on"}};
  for (const Reproduction& one : all) {
    for (const Reproduced& figure : one.figures) {
      if (figure.limit && std::ranges::count(grid.heading, figure.label) == 0)
        grid.heading.push_back(figure.label);
    }
  }
  for (const Reproduction& one : all) {
    GridRow& row = grid.rows.emplace_back(GridRow{one.name});
    for (const std::string& label : std::span(grid.heading).subspan(1)) {
      const auto figure = std::ranges::find(one.figures, label, &Reproduced::label);
      row.emplace_back(figure != one.figures.end() ? format_error(*figure) : "n/a");
    }
  }
  return grid;
}

Grid constants_grid(serving::Model model) {
  const serving::Calibration& calibration = model.calibration.value();
  serving::ModelFields constants = fields_of(model.step_time.value());
  std::ranges::copy_if(fields_of(model.deployment), std::back_inserter(constants),
                       [](const auto& field) { return field.key == "transfer_rate"; });
  Grid grid{.text_columns = 3};
  for (const serving::ModelField& constant : constants) {
    const bool is_open = std::ranges::count(calibration.unidentified, constant.key) > 0;
    if (constant.get() == "0" && !is_open) continue;
    grid.rows.push_back({std::string(constant.key), constant.get(), std::string(constant.help)});
    if (!is_open) continue;
    grid.rows.push_back(
        {"", "",
         fmt::format("not identified; it takes a run with {}", run_that_shows(constant.key))});
  }
  return grid;
}

uint64_t requests_of(const Calibrated& calibrated) {
  uint64_t requests = 0;
  for (const Reproduction& one : calibrated.reproductions)
    requests += one.is_of_curve ? 0 : one.requests;
  return requests;
}

/// "good", "rough" or "bad".
std::string_view quality_of(const Calibrated& calibrated) {
  if (calibrated.misfit) return "bad";
  return calibrated.model.calibration.value().error <= Calibrated::good_error ? "good" : "rough";
}

Banner fit_banner(const Calibrated& calibrated) {
  if (calibrated.misfit) {
    return {Tone::warning, "BAD FIT",
            fmt::format("Simulations like this run give cache figures and no latencies:\n{}.",
                        *calibrated.misfit)};
  }
  const std::vector<Reproduction>& all = calibrated.reproductions;
  const auto rows = static_cast<size_t>(std::ranges::count(all, true, &Reproduction::is_of_curve));
  const std::string error = format_percent(calibrated.model.calibration.value().error);
  const std::string requests = count_of(requests_of(calibrated), "request");
  std::string text =
      fmt::format("On the {} {}, TTFT and ITL are within {} at p50 and p90.",
                  all.size() == 1 ? "run's" : fmt::format("{} runs'", all.size()), requests, error);
  if (rows > 0) {
    text =
        fmt::format("On the curve's {}{}, each figure is within {}.", count_of(rows, "row"),
                    rows < all.size() ? " and " + count_of(all.size() - rows, "run") : "", error);
  }
  if (quality_of(calibrated) == "good") return {Tone::good, "GOOD FIT", text};
  return {Tone::warning, "ROUGH FIT",
          text + "\nOn other loads it may be further off, and a plan with it gets a wider band."};
}

void write_figures(JsonWriter& json, const Reproduction& one) {
  std::vector<Reproduced> figures = one.figures;
  for (const auto& figure : {one.hit_rate, one.preemptions}) {
    if (figure) figures.push_back(*figure);
  }
  json.key("reproduced").object([&] {
    for (const Reproduced& figure : figures) {
      json.key(figure.key).object([&] {
        json.field("measured", figure.measured);
        json.field("simulated", figure.simulated);
      });
    }
  });
}

}  // namespace

Page calibration_page(const Calibrated& calibrated) {
  const serving::Model& model = calibrated.model;
  const serving::Calibration& calibration = *model.calibration;
  const std::vector<Reproduction>& all = calibrated.reproductions;
  Section section{.shown = Shown::everywhere};
  section.add(fit_banner(calibrated));
  section.add(Note{
      fmt::format("The {} had {}.", all.size() == 1 ? "run" : "first", describe(model.deployment)),
      Tone::plain});
  section.add(all.size() == 1 ? grid_of_one(all.front()) : grid_of_several(all));
  if (model.has_times()) section.add(constants_grid(model));
  for (const std::string& note : calibration.notes) section.add(Warning{note});
  return {.title = "A model of " + calibration.run, .sections = {std::move(section)}};
}

std::string calibration_json(const Calibrated& calibrated) {
  serving::Model model = calibrated.model;
  const serving::Calibration& calibration = *model.calibration;
  return json_document([&](JsonWriter& json) {
    json.field("replay_version", version());
    json.field("run", calibration.run);
    json.field("requests", requests_of(calibrated));
    json.field("fits", calibration.fits);
    json.field("quality", quality_of(calibrated));
    json.field("reason", calibrated.misfit);
    json.field("error", model.step_time ? std::optional(calibration.error) : std::nullopt);
    write_fields(json.key("deployment"), fields_of(model.deployment));
    if (model.has_times()) {
      write_fields(json.key("step_time"), fields_of(*model.step_time));
    } else {
      json.field("step_time", std::nullopt);
    }
    write_figures(json, calibrated.reproductions.front());
    json.key("measurements").objects(calibrated.reproductions, [&](const Reproduction& one) {
      json.field("name", one.name);
      write_figures(json, one);
    });
    json.key("unidentified").objects(calibration.unidentified, [&](const std::string& key) {
      json.field("constant", key);
      json.field("needs_run_with", run_that_shows(key));
    });
    json.field("warnings", calibration.notes);
  });
}

}  // namespace replay
