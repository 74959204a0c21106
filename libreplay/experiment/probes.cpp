#include "experiment/probes.hpp"

#include <algorithm>

#include "base/signals.hpp"
#include "drive/simulated/simulate.hpp"

namespace replay {
namespace {

/// The same run with steps that take `factor` times as long.
RunSpec with_step_factor(RunSpec spec, double factor) {
  spec.model->step_time = spec.model->clock().times(factor);
  return spec;
}

RunData simulate_until_miss(RunSpec spec) {
  spec.stops_on_miss = true;
  return simulate_in_memory(spec);
}

bool passes(const Result& result) {
  const auto run = judge_run({}, result);
  return run && run->finding == PointFinding::passed;
}

}  // namespace

double step_error_of(const serving::Model& model) {
  return std::clamp(model.calibration ? model.calibration->error : 0.0,
                    Thresholds::least_step_error, Thresholds::most_step_error);
}

std::optional<bool> holds_when_slower(const RunSpec& spec, const Result& result) {
  if (spec.rules.slos.empty() || !passes(result)) return std::nullopt;
  const double factor = 1 + step_error_of(*spec.model);
  return passes(Result(simulate_until_miss(with_step_factor(spec, factor))));
}

Sweep search_in_memory(const SpecAtLoad& spec_at, const Search& search,
                       const std::vector<double>& first_loads) {
  Sweep sweep;
  const auto measure = [&](double load) {
    sweep.add(place_at(sweep.axis, load), Result(simulate_until_miss(spec_at(load))));
  };
  std::ranges::for_each(first_loads, measure);
  while (sweep.points.size() < search.max_points + first_loads.size() && !deferred_signal()) {
    const auto load = next_load(sweep.points, search.precision);
    if (!load) break;
    measure(*load);
  }
  return sweep;
}

std::optional<CapacityBand> band_around(const Sweep& sweep, const SpecAtLoad& spec_at,
                                        const Search& search) {
  if (sweep.knee() == nullptr || sweep.limit() != SweepLimit::server) return std::nullopt;
  const double knee = sweep.knee()->place.load;
  const double error = step_error_of(*spec_at(knee).model);
  const auto capacity_with = [&](double factor) {
    // Slower steps also eat into a fixed limit, so the capacity moves by more than they do.
    const double guess = to_number(fmt::format("{:.3g}", knee / (factor * factor))).value_or(knee);
    const auto changed = [&](double load) { return with_step_factor(spec_at(load), factor); };
    return search_in_memory(changed, search, {knee, guess}).capacity().load.value_or(0);
  };
  return CapacityBand{std::min(capacity_with(1 + error), knee),
                      std::max(capacity_with(1 - error), knee), error};
}

}  // namespace replay
