#pragma once

#include <string>
#include <vector>

#include "drive/options.hpp"

namespace replay {

struct SweepOptions {
  RunOptions run;  // Of each point, but for its trace, load and folder. Its command has no trace.
  std::vector<std::string> traces;
  std::vector<double> loads;
  std::vector<uint32_t> concurrencies;  // Or numbers of lanes, if the run has lanes.
  uint32_t repeats = 1;
  bool find_max = false;
  bool by_copies = false;
  double precision = 0.05;
  uint32_t max_points = 12;
  Nanos cooldown{};
  std::optional<serving::Model> model;  // The points are then simulated.
  std::string identity;                 // Those of its options that a resumed sweep must have too.

  [[nodiscard]] bool raises_load() const {
    return traces.size() > 1 || !loads.empty() || !concurrencies.empty() || find_max;
  }
};

/// Throws an Error unless there is exactly one way to raise the load of a run with this pacing.
void check_axis(const SweepOptions& options, const Pacing& pacing);

/// Gives each objective a percentile, and the points their seeds.
void settle_points(SweepOptions& options);

}  // namespace replay
