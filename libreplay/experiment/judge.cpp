#include "experiment/judge.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "experiment/lengths.hpp"
#include "results/verdict/warnings.hpp"

namespace replay {
namespace {

/// Whether the objective would hold but for the rows that we sent too late.
bool is_lost_by_client(const SloResult& result) {
  return static_cast<double>(result.met + result.missed_by_client) >=
             static_cast<double>(result.rows) * result.slo.rank.value_or(0) / 100 &&
         result.missed_by_client > 0;
}

void mark_too_short(SweepPoint& point, std::string_view why, Nanos needed) {
  point.finding = PointFinding::too_short;
  point.needed = needed > 0ns ? round_length(needed) : 0ns;
  point.reason = fmt::format("the run is too short to tell: {}; {}", why,
                             how_to_lengthen(point.info, point.needed));
}

/// The objectives may hold only because the schedule ended before the backlog had outgrown them.
void check_backlog(const BacklogTrend& backlog, SweepPoint& point) {
  if (!point.info.has_times() || backlog.sustained == true) return;
  if (!backlog.sustained) return mark_too_short(point, backlog.detail, backlog.needed);
  point.finding = PointFinding::failed;
  point.reason = backlog.detail;
}

/// A turn waits for the one before it however fast the trace is played, so a higher speed may not
/// raise the load. The objectives then hold at a load that was never applied.
void check_delivery(const Result& result, SweepPoint& point) {
  const Summary& summary = result.summary;
  const double share = summary.delivery.ready_in_time.value_or(1);
  if (share >= Thresholds::rows_ready_in_time || point.stopped_early) return;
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
  if (!point.met_objectives() || point.info.plan.selected.times_known ||
      lightest.info.plan.selected.times_known)
    return;
  const auto rise =
      ratio(point.offered.requests.value_or(0), lightest.offered.requests.value_or(0));
  const double delivered = rise.value_or(0) * lightest.place.load;
  // With --duration the points play different rows, so their rates may differ a little by chance.
  if (!rise || delivered >= Thresholds::rise_in_rate * point.place.load) return;

  point.finding = PointFinding::not_delivered;
  point.reason = fmt::format(
      "the load was not delivered: turns follow the replies before them, so the requests came only "
      "{} times as fast as at the lightest load",
      format_plain(*rise, 3));
}

/// The same where no lighter load was run. At the trace's own speed the schedule would have been
/// that much longer, but the time that turns spent waiting for replies would not.
void check_speed(const RunData& run, SweepPoint& point) {
  const Pacing& pacing = run.info.load.pacing;
  const Selection& planned = run.info.plan.selected;
  if (planned.times_known || pacing.speed <= 1 || pacing.rate || run.selected.cut) return;
  const double scheduled = to_seconds(planned.last_due);
  const double taken = to_seconds(run.selected.last_due);
  const auto rise = ratio(taken + ((pacing.speed - 1) * scheduled), taken);
  if (!rise || *rise >= Thresholds::rise_in_rate * pacing.speed) return;
  point.finding = PointFinding::not_delivered;
  point.reason = fmt::format(
      "the load was not delivered: turns follow the replies before them, so the requests came at "
      "most {} times as fast as at the trace's own speed",
      format_plain(*rise, 3));
}

/// How the server was down, if that explains most of the requests that failed or were too slow.
std::optional<std::string> outage_in(const RunData& run) {
  if (const std::vector<Outage> outages = find_outages(run); !outages.empty())
    return describe_outage(run, outages.front());
  // A point may stop before an outage has shown, on the streams that the server cut as it died.
  Nanos last_success{};
  for (const Record* record : run.records) {
    if (!record->failure) last_success = std::max(last_success, record->end);
  }
  uint64_t lost = 0;
  uint64_t others = 0;
  const std::vector<bool> is_gone = found_no_server(run);
  for (size_t place = 0; const Record* record : run.records) {
    const auto& failure = record->failure;
    const auto is_missed = [&](const Slo& slo) { return server_missed(slo, *record); };
    if (is_gone[place++] ||
        (failure && failure->cause == Cause::cut_stream && record->end >= last_success)) {
      ++lost;
    } else if (failure ? failure->cause != Cause::cancelled
                       : std::ranges::any_of(run.info.rules.slos, is_missed)) {
      ++others;
    }
  }
  if (lost <= others) return std::nullopt;
  return count_of(lost, "request") + " could not reach it, or lost the connection";
}

/// A server can take a few requests at any rate, and a small sample of a rate may be light by
/// chance. So such a pass counts only below a load that tells more.
void mark_unconfirmed(std::vector<SweepPoint>& points, const std::optional<Search>& search) {
  bool rows_are_borne_out = false;
  bool chance_is_ruled_out = false;
  for (size_t place = points.size(); place-- > 0;) {
    SweepPoint& point = points[place];
    const Nanos against_chance = length_against_chance(point, search);
    if (const auto& slo = point.held_by_chance; slo && against_chance > 0ns &&
                                                !chance_is_ruled_out &&
                                                point.finding == PointFinding::passed) {
      point.finding = PointFinding::failed;
      point.reason = fmt::format(
          "{} met its objective so narrowly that a longer run may well miss it", slo->subject());
    }
    const bool passed = point.finding == PointFinding::passed;
    const bool failed = point.finding == PointFinding::failed;
    const uint64_t rows = point.summary.rows.selected;
    const Nanos length = point.info.plan.selected.length();
    // A longer run has other rows, and so asks for a slightly other length.
    const Nanos ample = scaled(against_chance, 1.2);
    rows_are_borne_out |= failed || (passed && rows >= Thresholds::fewest_rows);
    chance_is_ruled_out |= passed && length >= against_chance;
    if (failed && length < against_chance) point.needed = round_length(ample);
    if (!passed || point.info.load.pacing.is_closed_loop()) continue;
    point.is_unconfirmed = !chance_is_ruled_out || !rows_are_borne_out;
    if (!chance_is_ruled_out) {
      mark_too_short(point,
                     fmt::format("chance can move the load of {} by more than the precision of {}",
                                 count_of(rows, "row"), format_percent(search->precision)),
                     ample);
    } else if (!rows_are_borne_out) {
      mark_too_short(point,
                     fmt::format("{} cannot show whether a queue grows, which takes {} or more",
                                 count_of(rows, "row"), Thresholds::fewest_rows),
                     scaled(length, 1.5 * Thresholds::fewest_rows /
                                        static_cast<double>(std::max<uint64_t>(rows, 1))));
    }
  }
}

/// A closed loop with too few rows never has its concurrency.
void check_slots(const Result& result, SweepPoint& point) {
  const RunInfo& info = result.run.info;
  const auto& slots = result.summary.delivery.slots;
  if (!slots || info.load.pacing.timing != Timing::closed_loop || info.load.pacing.ramp ||
      slots->working() >= Thresholds::slots_at_work * static_cast<double>(info.total_concurrency()))
    return;
  point.finding = PointFinding::not_delivered;
  point.reason = fmt::format(
      "the load was not delivered: on average only {:.1f} of the {} slots were at work; give it "
      "more rows, or a longer --duration",
      slots->working(), info.total_concurrency());
}

void check_loop(const Result& result, SweepPoint& point) {
  const Summary& summary = result.summary;
  if (point.finding == PointFinding::passed) check_slots(result, point);
  // A job of AIPerf's has the length that it names, and its figures are of the whole run.
  if (result.run.info.aiperf.in_force && !summary.window.span) {
    if (point.reason.empty())
      point.reason = "its figures include the ramp and the drain, as " + summary.window.reason;
    return;
  }
  // Without a window, even a missed objective may be the opening burst's doing.
  if (point.measures_load() && summary.verdict.is_sound()) check_backlog(summary.backlog, point);
  if (point.finding == PointFinding::passed) point.needed = length_for_exact_throughput(point);
}

/// The runs in one folder as one point. It passes only if none of them failed, and a run that says
/// nothing of the server counts only if all are such.
SweepPoint join_runs(const std::vector<SweepPoint>& runs, const std::string& folder) {
  constexpr std::array gravest_first{PointFinding::work_not_done, PointFinding::failed,
                                     PointFinding::not_delivered, PointFinding::too_short,
                                     PointFinding::passed};
  std::vector<const SweepPoint*> own;
  for (const SweepPoint& run : runs) {
    if (run.place.folder == folder) own.push_back(&run);
  }

  SweepPoint point = *std::ranges::min(own, {}, [&](const SweepPoint* run) {
    return std::ranges::find(gravest_first, run->finding) - gravest_first.begin();
  });
  if (own.size() == 1) return point;
  for (const SweepPoint* run : own) {
    if (run->measures_load()) point.repeats.push_back(run->summary);
  }
  if (!point.reason.empty())
    point.reason = fmt::format("in {} of {} runs, {}",
                               std::ranges::count(own, point.finding, &SweepPoint::finding),
                               own.size(), point.reason);
  return point;
}

}  // namespace

RepeatedFigures SweepPoint::figures() const {
  std::vector<const Figures*> all;
  for (const Summary& run : summaries()) all.push_back(&run.leading().overall.figures);
  return across_runs(all);
}

std::optional<double> SweepPoint::error_share() const {
  uint64_t failed = 0;
  uint64_t ended = 0;
  for (const Summary& run : summaries()) {
    failed += run.rows.failed;
    ended += run.rows.failed + run.rows.succeeded;
  }
  return ratio(static_cast<double>(failed), static_cast<double>(ended));
}

Metric wait_metric_of(const RunInfo& info) {
  return info.load.body.stream ? Metric::ttft_from_ready : Metric::latency_from_ready;
}

std::optional<SweepPoint> judge_run(const Place& place, const Result& result) {
  const auto& end = result.run.end;
  if (!end || end->reason == RunEnd::Reason::interrupted ||
      end->reason == RunEnd::Reason::write_failed)
    return std::nullopt;
  SweepPoint point{.place = place,
                   .stopped_early = end->reason == RunEnd::Reason::stopped_early,
                   .variance = variance_of_work(result.run),
                   .info = result.run.info,
                   .offered = result.breakdown.offered,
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
    point.reason = point.stopped_early ? "the run " + end->detail : check.detail;
  }
  if (point.finding != PointFinding::passed) {
    if (const auto outage = outage_in(result.run)) {
      point.finding = PointFinding::outage;
      point.reason =
          fmt::format("the server was down ({}), so this load was not measured", *outage);
      return point;
    }
  }
  if (const auto& work = result.summary.verdict.wrong_work) {
    point.finding = PointFinding::work_not_done;
    point.reason = work->detail;
    return point;
  }
  if (result.run.info.load.pacing.is_closed_loop()) {
    check_loop(result, point);
    return point;
  }
  if (const Slo* slo = point.info.load.pacing.rate ? objective_held_by_chance(result) : nullptr)
    point.held_by_chance = *slo;
  check_delivery(result, point);
  if (point.finding == PointFinding::passed) check_speed(result.run, point);
  if (point.finding == PointFinding::passed) check_backlog(result.summary.backlog, point);
  const auto held = result.summary.overall.figures.distribution(naming(Metric::concurrency_wait));
  if (point.finding != PointFinding::passed && held && held->max > 0) {
    point.reason += fmt::format(" (--concurrency {} held requests back, and may be the cause)",
                                result.run.info.load.pacing.concurrency.value_or(0));
  }
  return point;
}

std::vector<SweepPoint> judge_points(const std::vector<SweepPoint>& runs, LoadAxis axis,
                                     const std::optional<Search>& search) {
  std::vector<SweepPoint> points;
  for (const SweepPoint& run : runs) {
    const auto is_its_point = [&](const SweepPoint& point) {
      return point.place.folder == run.place.folder;
    };
    if (std::ranges::none_of(points, is_its_point))
      points.push_back(join_runs(runs, run.place.folder));
  }
  std::ranges::stable_sort(points, {}, [](const SweepPoint& point) { return point.place.load; });
  if (axis == LoadAxis::speed || axis == LoadAxis::rate) {
    for (SweepPoint& point : points) check_against_lightest(points.front(), point);
  }
  mark_unconfirmed(points, search);
  return points;
}

std::span<const Summary> SweepPoint::summaries() const {
  return repeats.empty() ? std::span(&summary, 1) : repeats;
}

}  // namespace replay
