#include "experiment/ranking.hpp"

#include <algorithm>
#include <tuple>

namespace replay {
namespace {

SetupOutcome outcome_of(const SweepPoint& point) {
  if (point.info.rules.slos.empty()) return SetupOutcome::not_judged;
  if (point.finding == PointFinding::failed) return SetupOutcome::missed;
  if (point.finding != PointFinding::passed) return SetupOutcome::unclear;
  return point.place.holds_when_slower == false ? SetupOutcome::narrowly_met : SetupOutcome::met;
}

/// How much of its tightest objective a candidate uses.
double tightness_of(const Candidate& candidate) {
  double tightest = 0;
  for (const SloResult& result : candidate.point->summary.slos)
    tightest = std::max(tightest, result.observed.value_or(0) / result.slo.limit);
  return tightest;
}

}  // namespace

std::optional<uint32_t> Candidate::workers() const {
  const auto& simulation = point->info.simulation;
  return simulation ? std::optional(simulation->deployment.workers) : std::nullopt;
}

Ranking::Ranking(const ExperimentResults& results) : info(results.info) {
  for (const Sweep& sweep : results.sweeps) {
    for (const SweepPoint& point : sweep.points) {
      // The other points of a search differ from setup to setup, and show in its capacity.
      if (info.search && point.place.load != 1) continue;
      const double load = point.place.load * info.base_load.value_or(1);
      candidates.push_back({&sweep, &point, load, outcome_of(point)});
      loads.insert(load);
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& candidate) {
    return std::pair(candidate.load, candidate.workers());
  });
}

const Candidate* Ranking::best(double load, SetupOutcome outcome) const {
  const auto rank = [&](const Candidate& one) {
    const double capacity = info.search ? one.sweep->capacity().load.value_or(0) : 0;
    return std::tuple(one.workers(), one.outcome, -capacity, tightness_of(one));
  };
  const Candidate* found = nullptr;
  for (const Candidate& one : candidates) {
    if (one.load != load || one.outcome > outcome) continue;
    if (found == nullptr || rank(one) < rank(*found)) found = &one;
  }
  return found;
}

bool Ranking::leaves_out_kinds() const {
  return !candidates.empty() &&
         std::ranges::count(candidates.front().sweep->labels, left_out_label, &Label::setting) > 0;
}

bool Ranking::has_objectives() const {
  return !candidates.empty() && !leaves_out_kinds() &&
         candidates.front().outcome != SetupOutcome::not_judged;
}

bool Ranking::has_answer() const {
  if (has_objectives())
    return std::ranges::all_of(loads, [&](double load) { return best(load) != nullptr; });
  return std::ranges::any_of(candidates, [](const Candidate& candidate) {
    return candidate.point->summary.verdict.is_sound();
  });
}

}  // namespace replay
