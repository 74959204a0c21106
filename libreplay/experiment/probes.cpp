#include "experiment/probes.hpp"

#include <algorithm>
#include <cmath>

#include "base/signals.hpp"
#include "drive/simulated/simulate.hpp"

namespace replay {
namespace {

/// How far a model's step times are taken to be off, as a share, even where they are identified.
double step_error_of(const serving::Model& model) {
  return std::clamp(model.calibration ? model.calibration->error : 0.0,
                    Thresholds::least_step_error, Thresholds::most_step_error);
}

StepTimeBand band_in(const RunInfo& run) {
  return run.simulation.value().band.value_or(StepTimeBand());
}

/// To a tenth of a percent.
double rounded(double share) { return std::round(share * 1000) / 1000; }

/// The same run at one edge of its model.
RunSpec with_step_factor(RunSpec spec, double factor) {
  spec.model = spec.model->at_edge(factor);
  return spec;
}

RunData simulate_until_miss(RunSpec spec) {
  spec.stops_on_miss = true;
  return simulate_in_memory(spec);
}

std::optional<PointFinding> finding_of(const Result& result) {
  const auto run = judge_run({}, result);
  return run ? std::optional(run->finding) : std::nullopt;
}

}  // namespace

double slower_by(const serving::Model& model, const RunInfo& run) {
  return rounded(((1 + step_error_of(model)) * band_in(run).high) - 1);
}

std::optional<bool> holds_when_slower(const RunSpec& spec, const Result& result) {
  if (spec.rules.slos.empty() || finding_of(result) != PointFinding::passed) return std::nullopt;
  const double factor = 1 + step_error_of(*spec.model);
  // Slower replies may make the run just too short, which is no miss.
  const auto slower =
      finding_of(Result(simulate_until_miss(with_step_factor(spec, factor)), judge_only));
  return slower == PointFinding::passed || slower == PointFinding::too_short;
}

Sweep search_in_memory(const SpecAt& spec_at, const Search& search,
                       const std::vector<Place>& first) {
  Sweep sweep{.search = search};
  sweep.search->max_points += static_cast<uint32_t>(first.size());
  const auto measure = [&](const Place& place) {
    const auto spec = spec_at(place);
    if (spec) sweep.add(place, Result(simulate_until_miss(*spec)));
    return spec.has_value();
  };
  std::ranges::for_each(first, measure);
  while (!deferred_signal()) {
    if (std::ranges::any_of(sweep.longer_places(), measure)) continue;
    const auto load = next_load(sweep.points, search.precision);
    if (!load || sweep.points.size() >= sweep.search->max_points) break;
    measure(place_at(sweep.axis, *load));
  }
  return sweep;
}

std::optional<CapacityBand> band_around(const Sweep& sweep, const SpecAt& spec_at,
                                        const Search& search) {
  if (sweep.knee() == nullptr || sweep.limit() != SweepLimit::server) return std::nullopt;
  const double knee = sweep.knee()->place.load;
  const serving::Model model = spec_at(sweep.knee()->place).value().model.value();
  const double error = step_error_of(model);
  const double slower = slower_by(model, sweep.knee()->info);
  const double faster = rounded(1 - ((1 - error) * band_in(sweep.knee()->info).low));
  const auto capacity_with = [&](double factor, double in_all) {
    // Slower steps also eat into a fixed limit, so the capacity moves by more than they do.
    const double guess = to_number(fmt::format("{:.3g}", knee / (in_all * in_all))).value_or(knee);
    const auto changed = [&](const Place& place) {
      const auto spec = spec_at(place);
      return spec ? std::optional(with_step_factor(*spec, factor)) : std::nullopt;
    };
    const Sweep found = search_in_memory(changed, {search.precision, search.max_points, true},
                                         {place_at(sweep.axis, knee), place_at(sweep.axis, guess)});
    return found.knee() != nullptr ? found.knee()->place.load : 0;
  };
  return CapacityBand{std::min(capacity_with(1 + error, 1 + slower), knee),
                      std::max(capacity_with(1 - error, 1 - faster), knee), slower, faster};
}

}  // namespace replay
