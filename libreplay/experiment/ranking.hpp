#pragma once

// Which setups of an experiment meet the objectives, and with how few workers or GPUs.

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

SetupOutcome outcome_of(const SweepPoint& point);

/// In the currency of the GPU's price, at the rates of the steady window if there is one.
struct TokenCost {
  double of_all = 0;  // For a million tokens of prompts and replies.
  double of_output = 0;
};

/// One setup at one load. It points into the experiment's results.
struct Candidate {
  const Sweep* sweep = nullptr;
  const SweepPoint* point = nullptr;
  double load = 1;  // A factor is a multiple of the trace's own load.
  SetupOutcome outcome = SetupOutcome::not_judged;
  std::optional<uint32_t> gpus;  // If those of all simulated setups are known.
  std::optional<TokenCost> cost;

  [[nodiscard]] bool meets_objectives() const { return outcome <= SetupOutcome::narrowly_met; }
  /// Known only in a simulation.
  [[nodiscard]] std::optional<uint32_t> workers() const;
  /// What it is ranked by: its GPUs, or else its workers.
  [[nodiscard]] std::optional<uint32_t> size() const { return gpus ? gpus : workers(); }
  [[nodiscard]] bool is_disaggregated() const;
};

struct Ranking {
  explicit Ranking(const ExperimentResults& results);

  ExperimentInfo info;
  std::vector<Candidate> candidates;  // By load, and then in the order of the axes.
  std::set<double> loads;

  /// Of the candidates at this load whose outcome is at least as good as `outcome`, the smallest,
  /// then the one with the highest capacity, the lowest cost, no pools, and the most room under its
  /// objectives. `disaggregated` narrows them to those with pools, or without.
  [[nodiscard]] const Candidate* best(double load,
                                      SetupOutcome outcome = SetupOutcome::narrowly_met,
                                      std::optional<bool> disaggregated = std::nullopt) const;
  /// Whether the setups are those of --without-each-kind, among which there is none to choose.
  [[nodiscard]] bool leaves_out_kinds() const;
  [[nodiscard]] bool has_objectives() const;
  /// Whether some setup meets the objectives at each load or, with none, whether some run is sound.
  [[nodiscard]] bool has_answer() const;
};

}  // namespace replay
