#include "experiment/sweep.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "record/folder.hpp"
#include "report/causes.hpp"
#include "results/verdict/warnings.hpp"

namespace replay {
namespace {

using PointFinding = SweepPoint::Finding;

bool has_passed(const SweepPoint& point) {
  return point.finding == PointFinding::passed || point.is_unconfirmed;
}

/// Whether the objective would hold but for the rows that we sent too late.
bool is_lost_by_client(const SloResult& result) {
  return static_cast<double>(result.met + result.missed_by_client) >=
             static_cast<double>(result.rows) * result.slo.rank.value_or(0) / 100 &&
         result.missed_by_client > 0;
}

Metric wait_metric_of(const RunInfo& info) {
  return info.load.body.stream ? Metric::ttft_from_ready : Metric::latency_from_ready;
}

/// By how much the wait for a first token grew, from the first tenth of the requests to the last.
Nanos queue_growth(const RunData& run) {
  std::vector<double> waits;
  for (const Record* record : run.records) {
    const auto wait = record->metrics[wait_metric_of(run.info)];
    if (wait) waits.push_back(*wait - record->metrics[Metric::lateness].value_or(0));
  }
  const auto tenth = std::max<ptrdiff_t>(std::ssize(waits) / 10, 5);
  if (std::ssize(waits) < 2 * tenth) return 0ns;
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
  if (!has_passed(point) || !point.is_paced_by_server || !lightest.is_paced_by_server) return;
  const auto rise =
      ratio(point.offered.requests.value_or(0), lightest.offered.requests.value_or(0));
  const double delivered = rise.value_or(0) * lightest.place.load;
  // With --duration the points play different rows, so their rates may differ a little by chance.
  if (!rise || delivered >= 0.75 * point.place.load) return;
  point.is_unconfirmed = false;
  point.finding = PointFinding::not_delivered;
  point.reason = fmt::format(
      "the load was not delivered: turns follow the replies before them, so the requests came only "
      "as fast as at {}x",
      format_plain(delivered, 3));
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

/// A server can take a few requests at any rate. So a pass on few rows counts only below a load
/// that the server failed, or passed on enough of them.
void mark_unconfirmed(std::vector<SweepPoint>& points) {
  constexpr uint64_t fewest_rows = 50;
  bool is_borne_out = false;
  for (size_t place = points.size(); place-- > 0;) {
    SweepPoint& point = points[place];
    if (std::exchange(point.is_unconfirmed, false)) {
      point.finding = PointFinding::passed;
      point.reason.clear();
    }
    const bool passed = point.finding == PointFinding::passed;
    is_borne_out |= point.finding == PointFinding::failed ||
                    (passed && point.summary.rows.selected >= fewest_rows);
    if (!passed || is_borne_out) continue;
    point.is_unconfirmed = true;
    point.finding = PointFinding::too_short;
    point.reason = fmt::format(
        "{} cannot show whether a queue grows; give a point {} or more, with a longer trace or "
        "--duration, or --scale-by copies",
        count_of(point.summary.rows.selected, "row"), fewest_rows);
  }
}

/// A closed loop with too few rows never has its concurrency.
void check_slots(const Result& result, SweepPoint& point) {
  const RunInfo& info = result.run.info;
  const auto& slots = result.summary.delivery.slots;
  if (!slots || info.load.pacing.timing != Timing::closed_loop || info.load.pacing.ramp ||
      slots->working() >= 0.6 * static_cast<double>(info.total_concurrency()))
    return;
  point.finding = PointFinding::not_delivered;
  point.reason = fmt::format(
      "the load was not delivered: on average only {:.1f} of the {} slots were at work; give it "
      "more rows, or a longer --duration",
      slots->working(), info.total_concurrency());
}

/// The runs in one folder as one point. It passes only if none of them failed, and a run that says
/// nothing of the server counts only if all are such.
std::optional<SweepPoint> sum_up(const std::vector<SweepPoint>& runs, const std::string& folder) {
  constexpr std::array gravest_first{PointFinding::work_not_done, PointFinding::failed,
                                     PointFinding::not_delivered, PointFinding::too_short,
                                     PointFinding::passed};
  std::vector<const SweepPoint*> own;
  for (const SweepPoint& run : runs) {
    if (run.place.folder == folder) own.push_back(&run);
  }
  if (own.empty()) return std::nullopt;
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
  for (const Summary& run : summaries()) all.push_back(&run.overall.figures);
  return across_runs(all);
}

std::string_view name_of(SweepPoint::Finding finding) {
  constexpr auto names = std::to_array<std::string_view>(
      {"passed", "failed", "client_late", "too_short", "not_delivered", "outage", "work_not_done"});
  return names.at(static_cast<size_t>(finding));
}

std::optional<SweepPoint> judge_point(const SweepFile::Point& place, const Result& result) {
  const auto& end = result.run.end;
  if (!end || end->reason == RunEnd::Reason::interrupted ||
      end->reason == RunEnd::Reason::write_failed)
    return std::nullopt;
  SweepPoint point{.place = place,
                   .stopped_early = end->reason == RunEnd::Reason::stopped_early,
                   .planned_rows = result.run.info.plan.selected.rows,
                   .offered = result.breakdown.offered,
                   .is_paced_by_server = !result.run.info.plan.selected.times_known,
                   .summary = result.summary};
  if (const auto& simulation = result.run.info.simulation) point.caveats = simulation->caveats;
  if (const Causes& causes = result.summary.causes; !causes.episodes.empty()) {
    point.cause = describe_cause(result.run, causes, causes.episodes.front());
  }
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
  if (result.run.info.load.pacing.is_closed_loop()) return point;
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
  std::erase_if(runs, [&](const SweepPoint& old) { return old.place.is_same_run(place); });
  std::erase_if(points, [&](const SweepPoint& old) { return old.place.folder == place.folder; });
  if (auto run = judge_point(place, result)) {
    if (counts_users(file.axis) && run->finding == PointFinding::passed) check_slots(result, *run);
    runs.push_back(std::move(*run));
  }
  const auto point = sum_up(runs, place.folder);
  if (!point) return;
  points.insert(std::ranges::upper_bound(points, point->place.load, {},
                                         [](const SweepPoint& other) { return other.place.load; }),
                *point);
  setup = result.run.info;
  const Pacing& pacing = result.run.info.load.pacing;
  const bool raises_speed = file.axis == LoadAxis::speed && !pacing.rate && place.load > 0;
  base_speed = raises_speed ? pacing.speed / place.load : pacing.speed;
  if (file.axis == LoadAxis::speed) {
    for (SweepPoint& other : points) check_against_lightest(points.front(), other);
  }
  if (!counts_users(file.axis)) mark_unconfirmed(points);
}

Metric Sweep::wait_metric() const {
  return setup ? wait_metric_of(*setup) : Metric::ttft_from_ready;
}

const SweepPoint* Sweep::knee() const {
  const auto wait_of = [metric = wait_metric()](const SweepPoint& point) {
    return point.summary.overall.figures.percentile(metric, 90).value_or(0);
  };
  const SweepPoint* lightest = nullptr;
  const SweepPoint* best = nullptr;
  for (const SweepPoint& point : points) {
    if (point.finding == PointFinding::client_late || point.finding == PointFinding::outage)
      continue;
    if (lightest == nullptr) lightest = &point;
    if (point.finding != PointFinding::passed ||
        (point.summary.slos.empty() && !counts_users(file.axis) &&
         wait_of(point) > 3 * wait_of(*lightest)))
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

const SweepPoint* Sweep::doubtful_failure() const {
  const SweepPoint* failure = beyond_knee();
  if (failure == nullptr || failure->finding != PointFinding::failed || failure->place.repeated ||
      failure->place.run > 0)
    return nullptr;
  if (std::any_of(failure, points.data() + points.size(), has_passed)) return failure;
  // Times climb as a server nears its capacity, so a load just below it has little to spare.
  const SweepPoint* below = knee();
  const auto has_room = [](const SloResult& slo) {
    return slo.observed.value_or(0) < slo.slo.limit / 2;
  };
  const bool is_sudden = below != nullptr && failure->place.load <= 1.15 * below->place.load &&
                         std::ranges::all_of(below->summary.slos, has_room);
  return is_sudden ? failure : nullptr;
}

bool is_plain_curve(const Sweep& sweep) {
  return counts_users(sweep.file.axis) && sweep.setup && sweep.setup->rules.slos.empty();
}

Sweep load_sweep(const fs::path& folder, std::optional<uint32_t> gpus) {
  Sweep sweep{read_sweep_file(folder)};
  for (const SweepFile::Point& place : sweep.file.points) {
    if (is_present(folder / place.path() / run_file::end))
      sweep.add(place, load_results({folder / place.path()}, {}, gpus).front());
  }
  return sweep;
}

std::optional<double> next_load(std::span<const SweepPoint> points, double precision) {
  if (points.empty()) return 1;
  const auto above = std::ranges::find_if_not(points, has_passed);
  if (above == points.end()) return points.back().place.load * 2;
  if (above == points.begin()) {
    if (above->finding == PointFinding::work_not_done) return std::nullopt;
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
