#include "experiment/capacity.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/signals.hpp"
#include "drive/simulated/simulate.hpp"

namespace replay {

double uncertainty_of(const serving::Model& model) {
  return std::clamp(model.calibration ? model.calibration->error : 0.0, 0.1, 0.5);
}

serving::Model with_steps_times(serving::Model model, double factor) {
  model.step_time = model.clock().times(factor);
  return model;
}

Sweep search_model(const SweepOptions& options, const SweptTrace& trace,
                   const serving::Model& model, const std::vector<double>& loads) {
  Sweep sweep{{.axis = axis_of(options)}};
  const auto measure = [&](double load) {
    sweep.add(place_at(load), Result(simulate_in_memory(options_at(options, trace, load), model)));
  };
  std::ranges::for_each(loads, measure);
  while (sweep.points.size() < options.max_points + loads.size() && !deferred_signal()) {
    const auto load = next_load(sweep.points, options.precision);
    if (!load) break;
    measure(*load);
  }
  return sweep;
}

std::optional<CapacityBand> band_around(const Sweep& sweep, const SweepOptions& options,
                                        const SweptTrace& trace, const serving::Model& model) {
  if (sweep.knee() == nullptr || sweep.limit() != SweepLimit::server) return std::nullopt;
  const double knee = sweep.knee()->place.load;
  const double error = uncertainty_of(model);
  const auto capacity_with = [&](double factor) {
    // Slower steps also eat into a fixed limit, so the capacity moves by more than they do.
    const double guess = to_number(fmt::format("{:.3g}", knee / (factor * factor))).value_or(knee);
    const Sweep other =
        search_model(options, trace, with_steps_times(model, factor), {knee, guess});
    return other.knee() != nullptr ? other.knee()->place.load : 0;
  };
  const CapacityBand band{std::min(capacity_with(1 + error), knee),
                          std::max(capacity_with(1 - error), knee), error};
  return deferred_signal() ? std::nullopt : std::optional(band);
}

}  // namespace replay
