#pragma once

#include <memory>
#include <vector>

#include "prompt/corpus.hpp"
#include "run/options.hpp"
#include "stub/child.hpp"

namespace replay {

/// A run that has passed every check that can be made before it starts.
struct Plan {
  LoadedTrace loaded;
  std::unique_ptr<Corpus> corpus;
  RunInfo info;  // All but its start.
  std::vector<Target> targets;
  std::vector<MetricsEndpoint> endpoints;
  Secrets secrets;
  std::unique_ptr<StubProcess> stub;
};

/// Makes the cheap checks first. Throws an Error to refuse the run; no trace row has been sent.
Plan make_plan(const RunOptions& options);

std::string describe(const Plan& plan, const fs::path& folder);

}  // namespace replay
