#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiment/options.hpp"
#include "experiment/sweep.hpp"

namespace replay {

/// One simulated deployment at one load.
struct Candidate {
  enum class Outcome : uint8_t {
    met,
    narrowly_met,  // With slower steps it misses the objectives.
    missed,
    unclear,  // The point's reason says why.
    not_judged
  };

  serving::Deployment deployment;
  SweepPoint point;
  Outcome outcome = Outcome::not_judged;
  std::string command;          // That writes its run folder.
  std::optional<Sweep> search;  // For its capacity, with the band.

  [[nodiscard]] bool meets_objectives() const {
    return outcome == Outcome::met || outcome == Outcome::narrowly_met;
  }
};

struct CapacityPlan {
  std::string trace;
  LoadAxis axis = LoadAxis::speed;
  RunInfo setup;  // Of one of the candidates.
  double uncertainty = 0;
  std::vector<Candidate> candidates;  // By load, then by workers.

  /// Of those at this load with an outcome at least as good as `outcome`, the one with the fewest
  /// workers, and then with the most room under the objectives.
  [[nodiscard]] const Candidate* fewest(double load, Candidate::Outcome outcome) const;
};

/// Simulates each number of workers behind each router, at each load. Empty lists stand for the
/// model's own values, and for a load of 1.
CapacityPlan plan_capacity(SweepOptions options, const std::vector<uint32_t>& workers,
                           const std::vector<serving::RouterKind>& routers);

}  // namespace replay
