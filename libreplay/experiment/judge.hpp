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
  static constexpr uint64_t fewest_rows = 50;  // With fewer, a growing queue cannot show.
  // The conversations of a point at a rate, in a search to 5%. With the first, chance gives its
  // load a deviation of half of that. A simulation costs no GPU time, so it takes the second, and
  // has the third beyond each objective's percentile.
  static constexpr double live_sample = 1600;
  static constexpr double simulated_sample = 5000;
  static constexpr double simulated_tail = 80;
  /// The rows of a simulated trace in such a search. With fewer, a part of a copy is too coarse.
  static constexpr double simulated_trace_rows = 400;
  /// Where a closed loop's length is ours, chance may move its throughput by this deviation.
  static constexpr double throughput_deviation = 0.006;

  // A point is lengthened no further than these.
  static constexpr double most_rows = 200'000;
  static constexpr double most_output_tokens = 50'000'000;
  static constexpr Nanos longest_live_point = 1h;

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

/// A search for each setup's highest load that passes.
struct Search {
  double precision = 0.05;
  uint32_t max_points = 12;
  bool is_rough = false;  // Of a band, for which a live run's sample will do.

  bool operator==(const Search&) const = default;
};

BOOST_DEFINE_FIXED_ENUM_CLASS(PointFinding, uint8_t, passed, failed, client_late, too_short,
                              not_delivered, outage, work_not_done)

/// What one run showed, or all the runs of one setup at one load.
struct SweepPoint {
  Place place;
  PointFinding finding = PointFinding::passed;
  std::string reason;  // Unless it passed.
  bool stopped_early = false;
  /// It passed, but on too few rows to rule out chance, and no higher load bears it out.
  bool is_unconfirmed = false;
  Nanos needed{};  // A longer schedule that would settle its finding, or 0.
  /// How much one conversation's work, and the gap before it, vary: their relative variance.
  double variance = 0;
  std::optional<Slo> held_by_chance;  // An objective that another sample of a rate may well miss.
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
  [[nodiscard]] std::span<const Summary> summaries() const;
  /// The share of its runs' requests that failed, of those that came to an end.
  [[nodiscard]] std::optional<double> error_share() const;
  /// The figures that its runs lead with.
  [[nodiscard]] RepeatedFigures figures() const;
};

/// Judges a run by itself. Nothing for one that was interrupted or killed, and so showed nothing.
std::optional<SweepPoint> judge_run(const Place& place, const Result& result);

/// Joins the runs of one setup into points, sorted by load, and judges each beside the others.
std::vector<SweepPoint> judge_points(const std::vector<SweepPoint>& runs, LoadAxis axis,
                                     const std::optional<Search>& search);

/// What a request waits for: its first token or, without streaming, its reply.
Metric wait_metric_of(const RunInfo& info);

}  // namespace replay
