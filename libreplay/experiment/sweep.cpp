#include "experiment/sweep.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace replay {

void Sweep::add(const Place& place, const Result& result) {
  std::erase_if(runs, [&](const SweepPoint& old) { return old.place.is_same_run(place); });
  if (auto run = judge_run(place, result)) runs.push_back(std::move(*run));
  points = judge_points(runs, axis);
}

const SweepPoint* Sweep::knee() const {
  const auto wait_of = [](const SweepPoint& point) {
    return point.summary.overall.figures.percentile(wait_metric_of(point.info), 90).value_or(0);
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
  return next != points.data() + points.size() ? next : nullptr;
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
  return {knee() != nullptr ? std::optional(knee()->place.load) : std::nullopt, limit()};
}

const SweepPoint* Sweep::doubtful_failure() const {
  const SweepPoint* failure = beyond_knee();
  if (failure == nullptr || failure->finding != PointFinding::failed || failure->place.repeated ||
      failure->place.run > 0)
    return nullptr;
  if (std::ranges::any_of(failure, points.data() + points.size(), &SweepPoint::met_objectives))
    return failure;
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
