#include "experiment/sweep.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "experiment/lengths.hpp"

namespace replay {

void Sweep::add(const Place& place, const Result& result) {
  std::erase_if(runs, [&](const SweepPoint& old) { return old.place.is_same_run(place); });
  if (auto run = judge_run(place, result)) runs.push_back(std::move(*run));
  points = judge_points(runs, axis, search);
}

const SweepPoint* Sweep::knee() const {
  const auto wait_of = [](const SweepPoint& point) {
    return point.summary.leading()
        .overall.figures.percentile(wait_metric_of(point.info), 90)
        .value_or(0);
  };
  const SweepPoint* lightest = nullptr;
  const SweepPoint* best = nullptr;
  for (const SweepPoint& point : points) {
    if (point.finding == PointFinding::client_late || point.finding == PointFinding::outage)
      continue;
    if (lightest == nullptr) lightest = &point;
    if (point.finding != PointFinding::passed ||
        (point.summary.slos.empty() && !counts_users(axis) &&
         wait_of(point) > Thresholds::wait_factor * wait_of(*lightest)))
      break;
    best = &point;
  }
  return best;
}

const SweepPoint* Sweep::beyond_knee() const {
  const SweepPoint* next = knee() != nullptr ? knee() + 1 : points.data();
  const SweepPoint* end = points.data() + points.size();
  // The highest of several unconfirmed passes would bear out the others.
  while (end - next > 1 && next->is_unconfirmed && std::next(next)->is_unconfirmed) ++next;
  return next != end ? next : nullptr;
}

SweepLimit Sweep::limit() const {
  const SweepPoint* beyond = beyond_knee();
  if (beyond == nullptr) return SweepLimit::none;
  switch (beyond->finding) {
    case PointFinding::client_late: return SweepLimit::client;
    case PointFinding::too_short: return SweepLimit::duration;
    case PointFinding::not_delivered: return SweepLimit::turns;
    case PointFinding::outage: return SweepLimit::outage;
    case PointFinding::work_not_done: return SweepLimit::work;
    case PointFinding::passed:
    case PointFinding::failed: break;
  }
  return SweepLimit::server;
}

Capacity Sweep::capacity() const {
  if (searched) return *searched;
  const bool is_shown = knee() != nullptr && limit() != SweepLimit::duration;
  return {is_shown ? std::optional(knee()->place.load) : std::nullopt, limit()};
}

std::vector<Place> Sweep::longer_places(bool length_is_ours) const {
  const auto above = std::ranges::find_if_not(points, &SweepPoint::met_objectives);
  // While a search still doubles the load, a higher one will bear out its passes or lead back.
  const bool is_doubling = search && above == points.end() && points.size() < search->max_points;
  std::vector<Place> places;
  for (auto point = points.end(); point != points.begin();) {
    --point;
    const bool bounds_capacity = !is_doubling && (point == above || std::next(point) == above);
    const bool is_undecided = point->finding == PointFinding::too_short && !point->is_unconfirmed;
    const bool is_wanted =
        is_undecided ||
        (point->info.load.pacing.is_closed_loop() ? length_is_ours : bounds_capacity);
    if (is_wanted && point->needed > point->place.duration.value_or(0ns) && is_affordable(*point))
      places.emplace_back(point->place).duration = point->needed;
  }
  return places;
}

const SweepPoint* Sweep::doubtful_failure() const {
  const SweepPoint* failure = beyond_knee();
  if (failure == nullptr || failure->finding != PointFinding::failed || failure->place.repeated ||
      failure->place.run > 0)
    return nullptr;
  const auto held = [](const SweepPoint& point) {
    return point.finding == PointFinding::passed || point.finding == PointFinding::too_short;
  };
  if (std::ranges::any_of(failure, points.data() + points.size(), held)) return failure;
  // Times climb as a server nears its capacity, so a load just below it has little to spare.
  const SweepPoint* below = knee();
  const auto has_room = [](const SloResult& slo) {
    return slo.observed.value_or(0) < slo.slo.limit / 2;
  };
  const bool is_sudden = below != nullptr &&
                         failure->place.load <= Thresholds::sudden_failure * below->place.load &&
                         std::ranges::all_of(below->summary.slos, has_room);
  return is_sudden ? failure : nullptr;
}

bool Sweep::is_plain_curve() const {
  return counts_users(axis) && !points.empty() && setup().rules.slos.empty();
}

std::optional<double> next_load(std::span<const SweepPoint> points, double precision) {
  if (points.empty()) return 1;
  const auto above = std::ranges::find_if_not(points, &SweepPoint::met_objectives);
  if (above == points.end()) return points.back().place.load * 2;
  // No load near a point that was too short could give a capacity.
  if (above->finding == PointFinding::too_short) return std::nullopt;
  if (above == points.begin()) {
    if (above->finding == PointFinding::work_not_done) return std::nullopt;
    // Less load cannot help a server that is idle already.
    const auto in_flight = above->summary.overall.figures.distribution(total::concurrency);
    const bool is_idle = above->summary.rows.selected < 2 ||
                         (in_flight && in_flight->mean < Thresholds::idle_concurrency);
    return is_idle || above->place.load < Thresholds::lowest_load
               ? std::nullopt
               : std::optional(above->place.load / 2);
  }
  const double low = std::prev(above)->place.load;
  const double high = above->place.load;
  const double middle = to_number(fmt::format("{:.3g}", std::sqrt(low * high))).value_or(low);
  if (high <= low * (1 + precision) || middle <= low || middle >= high) return std::nullopt;
  return middle;
}

}  // namespace replay
