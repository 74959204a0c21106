#pragma once

#include <deque>
#include <string>
#include <vector>

#include "results/breakdown.hpp"
#include "results/summary.hpp"

namespace replay {

/// A run, and all that follows from it. Its parts point into `run`, so it stays where it is made.
struct Result {
  explicit Result(RunData data, std::string name = "")
      : label(std::move(name)), run(std::move(data)) {
    const Waits waits(run);
    summary = summarize(run, waits);
    breakdown = break_down(run, waits);
  }
  Result(const Result&) = delete;
  Result& operator=(const Result&) = delete;
  ~Result() = default;

  std::string label;  // What tells it from the others in a report.
  RunData run;
  Summary summary;
  Breakdown breakdown;
};

using Results = std::deque<Result>;

/// The shortest ends of the folders' paths that differ.
std::vector<std::string> labels_of(const std::vector<fs::path>& folders);

/// With `slos` and `gpus`, where given, in place of the runs' own.
Results load_results(const std::vector<fs::path>& folders, const std::vector<Slo>& slos = {},
                     std::optional<uint32_t> gpus = std::nullopt);

}  // namespace replay
