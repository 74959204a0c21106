#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "experiment/judge.hpp"

namespace replay {

/// What kept a sweep from showing a higher capacity.
BOOST_DEFINE_FIXED_ENUM_CLASS(SweepLimit, uint8_t, none, server, client, duration, turns, outage,
                              work)

struct Capacity {
  std::optional<double> load;  // Of the knee, unless the point above it was too short to tell.
  SweepLimit limit = SweepLimit::none;
};

/// The capacities of a model whose steps are slower, and faster.
struct CapacityBand {
  double low = 0;  // 0 if no load passed.
  double high = 0;
  double step_time_error = 0;       // How much slower.
  std::optional<double> faster_by;  // Release 0.1.0 has only the one figure for both.
};

/// One setup across its loads.
struct Sweep {
  LoadAxis axis = LoadAxis::speed;
  Setup labels;
  std::optional<Search> search;
  // Of a simulated setup.
  std::optional<double> step_time_error;  // How far its model's step times may be off.
  std::optional<Capacity> searched;       // By a search that kept no runs.
  std::optional<CapacityBand> band;

  std::vector<SweepPoint> runs;
  std::vector<SweepPoint> points;  // The runs joined, by load.

  /// It replaces an earlier run in that place.
  void add(const Place& place, const Result& result);

  /// What its points have in common. It must have one.
  [[nodiscard]] const RunInfo& setup() const { return points.front().info; }
  /// The highest load that passed below the lowest that the server failed. Without objectives, a
  /// load also fails if requests wait much longer than at the lightest.
  [[nodiscard]] const SweepPoint* knee() const;
  /// The first point above the knee, which shows what limits the capacity.
  [[nodiscard]] const SweepPoint* beyond_knee() const;
  [[nodiscard]] SweepLimit limit() const;
  [[nodiscard]] Capacity capacity() const;
  /// The points that a longer run would settle, each with that `duration`, the most telling first.
  /// Where the length is ours, they include closed loops whose throughput is still rough.
  [[nodiscard]] std::vector<Place> longer_places(bool length_is_ours = false) const;
  /// The failure that sets the knee, if its neighbours make it look like chance and it has not
  /// been repeated.
  [[nodiscard]] const SweepPoint* doubtful_failure() const;
  /// A curve over concurrencies with no objective, on which no concurrency is too much.
  [[nodiscard]] bool is_plain_curve() const;
};

/// The next load to try in a search that begins at 1: it doubles or halves until one load has
/// passed and one has not, and then bisects until they are within `precision` of each other.
std::optional<double> next_load(std::span<const SweepPoint> points, double precision);

}  // namespace replay
