#pragma once

// The one judge of an experiment's points, real or simulated.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "experiment/place.hpp"
#include "results/repeats.hpp"
#include "results/result.hpp"

namespace replay {

/// All the thresholds by which points are judged.
struct Thresholds {
  // A point is too short if its queue grew by both of these.
  static constexpr double queue_growth_share = 0.1;  // Of its length.
  static constexpr Nanos queue_growth = 250ms;
  static constexpr uint64_t fewest_rows = 50;  // With fewer, a growing queue cannot show.
  // The load was delivered if all of these were reached.
  static constexpr double rows_ready_in_time = 0.9;
  static constexpr double rise_in_rate = 0.75;  // As a share of the rise in load.
  static constexpr double slots_at_work = 0.6;
  /// With no objective, a load is too much at this multiple of the lightest load's p90 wait.
  static constexpr double wait_factor = 3;
  /// A failure is sudden within this factor of a load that met its objectives twice over.
  static constexpr double sudden_failure = 1.15;
  // A search lowers the load no further than these.
  static constexpr double lowest_load = 0.02;
  static constexpr double idle_concurrency = 0.1;
  // A model's step times are taken to be off by the error of its fit, but within these bounds. A
  // good fit is off by the first on loads that it has not seen.
  static constexpr double least_step_error = 0.1;
  static constexpr double most_step_error = 0.5;
};

BOOST_DEFINE_FIXED_ENUM_CLASS(PointFinding, uint8_t, passed, failed, client_late, too_short,
                              not_delivered, outage, work_not_done)

/// What one run showed, or all the runs of one setup at one load.
struct SweepPoint {
  Place place;
  PointFinding finding = PointFinding::passed;
  std::string reason;  // Unless it passed.
  bool stopped_early = false;
  /// It passed, but on too few rows to show a growing queue, and no higher load bears it out.
  bool is_unconfirmed = false;
  RunInfo info;
  OfferedLoad offered;
  Summary summary;
  std::vector<Summary> repeats;  // If it had several runs: those that measured the load.

  /// False if the client was late, the server was down, or the load or the work fell short. Such a
  /// point must not be charted.
  [[nodiscard]] bool measures_load() const {
    return finding == PointFinding::passed || finding == PointFinding::failed ||
           finding == PointFinding::too_short;
  }
  [[nodiscard]] bool met_objectives() const {
    return finding == PointFinding::passed || is_unconfirmed;
  }
  /// Its repeats, or else its one run.
  [[nodiscard]] std::span<const Summary> summaries() const {
    return repeats.empty() ? std::span(&summary, 1) : repeats;
  }
  [[nodiscard]] RepeatedFigures figures() const;
};

/// Judges a run by itself. Nothing for one that was interrupted or killed, and so showed nothing.
std::optional<SweepPoint> judge_run(const Place& place, const Result& result);

/// Joins the runs of one setup into points, sorted by load, and judges each beside the others.
std::vector<SweepPoint> judge_points(const std::vector<SweepPoint>& runs, LoadAxis axis);

/// What a request waits for: its first token or, without streaming, its reply.
Metric wait_metric_of(const RunInfo& info);

}  // namespace replay
