#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "record/slo.hpp"

namespace replay {

/// A corpus on the Hugging Face hub, as AIPerf names it.
struct PublicDataset {
  std::string loader;
  std::string repo;
};

/// What AIPerf's flags and scenarios add.
struct AiperfRules {
  bool decide_exit = false;  // The run is `replay profile`'s.
  std::optional<std::string> scenario;
  bool is_overridden = true;  // The run breaks the scenario's rules.
  std::optional<PublicDataset> dataset;
  std::optional<double> failed_request_threshold;
};

/// What a run must meet in order to count.
struct Rules {
  double min_coverage = 0.95;
  Nanos stall = 30s;
  double max_error_rate = 0.1;
  Nanos max_lateness = 250ms;
  double max_length_error = 0.1;  // 1 turns the check off.
  std::vector<Slo> slos;

  bool operator==(const Rules&) const = default;
};

}  // namespace replay
