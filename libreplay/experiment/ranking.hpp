#pragma once

// Which setups of an experiment meet the objectives, and with how few workers.

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "experiment/results.hpp"

namespace replay {

/// From the best to the worst.
BOOST_DEFINE_FIXED_ENUM_CLASS(SetupOutcome, uint8_t, met,
                              narrowly_met,  // With slower steps, its model misses the objectives.
                              missed,
                              unclear,  // The point's reason says why.
                              not_judged)

/// One setup at one load. It points into the experiment's results.
struct Candidate {
  const Sweep* sweep = nullptr;
  const SweepPoint* point = nullptr;
  double load = 1;  // A factor is a multiple of the trace's own load.
  SetupOutcome outcome = SetupOutcome::not_judged;

  [[nodiscard]] bool meets_objectives() const { return outcome <= SetupOutcome::narrowly_met; }
  /// Known only in a simulation.
  [[nodiscard]] std::optional<uint32_t> workers() const;
};

struct Ranking {
  explicit Ranking(const ExperimentResults& results);

  ExperimentInfo info;
  std::vector<Candidate> candidates;  // By load, and then in the order of the axes.
  std::set<double> loads;

  /// Of the candidates at this load whose outcome is at least as good as `outcome`, the one with
  /// the fewest workers, then the highest capacity, and then the most room under its objectives.
  [[nodiscard]] const Candidate* best(double load,
                                      SetupOutcome outcome = SetupOutcome::narrowly_met) const;
  /// Whether the setups are those of --without-each-kind, among which there is none to choose.
  [[nodiscard]] bool leaves_out_kinds() const;
  [[nodiscard]] bool has_objectives() const;
  /// Whether some setup meets the objectives at each load or, with none, whether some run is sound.
  [[nodiscard]] bool has_answer() const;
};

}  // namespace replay
