#include "sweep/sweep.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "record/folder.hpp"

namespace replay {
namespace {

using PointFinding = SweepPoint::Finding;

/// Whether the objective would hold but for the rows that we sent too late.
bool is_lost_by_client(const SloResult& result) {
  return static_cast<double>(result.met + result.missed_by_client) >=
             static_cast<double>(result.rows) * result.slo.rank.value_or(0) / 100 &&
         result.missed_by_client > 0;
}

/// By how much the wait for a first token grew, from the first tenth of the requests to the last.
Nanos queue_growth(const RunData& run) {
  std::vector<double> waits;
  for (const Record* record : run.records) {
    const auto wait = record->metrics[run.info.load.body.stream ? Metric::ttft_from_ready
                                                                : Metric::latency_from_ready];
    if (wait) waits.push_back(*wait - record->metrics[Metric::lateness].value_or(0));
  }
  const auto tenth = std::ssize(waits) / 10;
  if (tenth < 5) return 0ns;
  const auto median = [&](auto from) {
    return distribution_of({from, from + tenth}).value_or(Distribution()).percentile(50);
  };
  return from_ms(median(waits.end() - tenth) - median(waits.begin()));
}

/// The objectives may hold only because the schedule ended before the queue had outgrown them.
void check_length(const RunData& run, SweepPoint& point) {
  const Nanos growth = queue_growth(run);
  const Nanos schedule = run.selected.duration;
  if (run.info.rules.slos.empty() || growth < std::max<Nanos>(schedule / 10, 250ms)) return;
  point.finding = PointFinding::too_short;
  point.reason = fmt::format(
      "the objectives held, but the queue grew by {} in {}, and would have gone on; give a longer "
      "trace or --duration, or --scale-by copies",
      format_duration(growth), format_duration(schedule));
}

constexpr double least_delivered_share = 0.9;

/// A turn waits for the one before it however fast the trace is played, so a higher speed may not
/// raise the load. The objectives then hold at a load that was never applied.
void check_delivery(const Result& result, SweepPoint& point) {
  const Summary& summary = result.summary;
  const double share = summary.delivery.ready_in_time.value_or(1);
  if (share >= least_delivered_share || point.stopped_early) return;
  // Turns that were still waiting at the duration fail checks, but are not the server's errors.
  const bool lost_only_unsent = summary.rows.failed + summary.rows.cancelled == 0 &&
                                std::ranges::all_of(summary.slos, [&](const SloResult& slo) {
                                  return slo.holds() || slo.met + summary.rows.unsent >= slo.rows;
                                });
  const bool is_excused =
      summary.rows.unsent > 0 && lost_only_unsent && !result.run.info.load.pacing.concurrency;
  if (point.finding != PointFinding::passed && !is_excused) return;
  point.finding = PointFinding::not_delivered;
  point.reason = fmt::format(
      "the load was not delivered: turns waited for the replies before them, so only {} of the "
      "requests could be sent within the schedule",
      format_percent(share));
}

/// The same for turns with no timestamp, which are never late but come no faster than the replies.
void check_against_lightest(const SweepPoint& lightest, SweepPoint& point) {
  if (point.finding != PointFinding::passed || !point.is_paced_by_server ||
      !lightest.is_paced_by_server)
    return;
  const auto rise =
      ratio(point.offered.requests.value_or(0), lightest.offered.requests.value_or(0));
  const double delivered = rise.value_or(0) * lightest.place.load;
  // With --duration the points play different rows, so their rates may differ a little by chance.
  if (!rise || delivered >= 0.75 * point.place.load) return;
  point.finding = PointFinding::not_delivered;
  point.reason = fmt::format(
      "the load was not delivered: turns follow the replies before them, so the requests came only "
      "as fast as at {:.3g}x",
      delivered);
}

}  // namespace

std::string_view name_of(SweepPoint::Finding finding) {
  constexpr auto names = std::to_array<std::string_view>(
      {"passed", "failed", "client_late", "too_short", "not_delivered"});
  return names.at(static_cast<size_t>(finding));
}

std::optional<SweepPoint> judge_point(const SweepFile::Point& place, const Result& result) {
  const auto& end = result.run.end;
  if (!end || end->reason == RunEnd::Reason::interrupted ||
      end->reason == RunEnd::Reason::write_failed)
    return std::nullopt;
  SweepPoint point{.place = place,
                   .stopped_early = end->reason == RunEnd::Reason::stopped_early,
                   .offered = result.breakdown.offered,
                   .is_paced_by_server = !result.run.info.plan.selected.times_known,
                   .summary = result.summary};
  const std::vector<SloResult>& slos = result.summary.slos;
  const bool by_our_lateness = std::ranges::all_of(
      slos, [](const SloResult& slo) { return slo.holds() || is_lost_by_client(slo); });
  for (const Check& check : result.summary.verdict.checks) {
    if (check.passed) continue;
    if (check.id == CheckId::lateness || check.id == CheckId::client) {
      point.finding = PointFinding::client_late;
      point.reason = check.detail;
      return point;
    }
    if (point.finding != PointFinding::passed) continue;
    point.finding = check.id == CheckId::slo && by_our_lateness ? PointFinding::client_late
                                                                : PointFinding::failed;
    point.reason = point.stopped_early ? end->detail : check.detail;
  }
  check_delivery(result, point);
  if (point.finding == PointFinding::passed) check_length(result.run, point);
  const auto held = result.summary.overall.figures.distribution(naming(Metric::concurrency_wait));
  if (point.finding != PointFinding::passed && held && held->max > 0) {
    point.reason += fmt::format(" (--concurrency {} held requests back, and may be the cause)",
                                result.run.info.load.pacing.concurrency.value_or(0));
  }
  return point;
}

void Sweep::add(const SweepFile::Point& place, const Result& result) {
  const auto point = judge_point(place, result);
  if (!point) return;
  points.insert(std::ranges::upper_bound(points, place.load, {},
                                         [](const SweepPoint& other) { return other.place.load; }),
                *point);
  setup = result.run.info;
  if (file.axis != LoadAxis::speed) return;
  for (SweepPoint& other : points) check_against_lightest(points.front(), other);
}

const SweepPoint* Sweep::knee() const {
  const auto ttft_of = [](const SweepPoint& point) {
    return point.summary.overall.figures.percentile(Metric::ttft_from_ready, 90).value_or(0);
  };
  const SweepPoint* best = nullptr;
  for (const SweepPoint& point : points) {
    if (point.finding == PointFinding::client_late) continue;
    if (point.finding != PointFinding::passed ||
        (point.summary.slos.empty() && ttft_of(point) > 3 * ttft_of(points.front())))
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
    case PointFinding::passed:
    case PointFinding::failed: break;
  }
  return SweepLimit::server;
}

Sweep load_sweep(const fs::path& folder) {
  Sweep sweep{read_sweep_file(folder)};
  for (const SweepFile::Point& place : sweep.file.points) {
    if (is_present(folder / place.folder / run_file::end))
      sweep.add(place, Result(load_run(folder / place.folder)));
  }
  return sweep;
}

std::optional<double> next_load(std::span<const SweepPoint> points, double precision) {
  if (points.empty()) return 1;
  const auto above = std::ranges::find_if(
      points, [](const SweepPoint& point) { return point.finding != PointFinding::passed; });
  if (above == points.end()) return points.back().place.load * 2;
  if (above == points.begin()) {
    // Less load cannot help a server that is idle already.
    const auto in_flight = above->summary.overall.figures.distribution(total::concurrency);
    const bool is_idle = above->summary.rows.selected < 2 || (in_flight && in_flight->mean < 0.1);
    return is_idle || above->place.load < 0.02 ? std::nullopt
                                               : std::optional(above->place.load / 2);
  }
  const double low = std::prev(above)->place.load;
  const double high = above->place.load;
  const double middle = to_number(fmt::format("{:.3g}", std::sqrt(low * high))).value_or(low);
  if (high <= low * (1 + precision) || middle <= low || middle >= high) return std::nullopt;
  return middle;
}

}  // namespace replay
