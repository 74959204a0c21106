#pragma once

#include <memory>
#include <vector>

#include "base/secrets.hpp"
#include "run/prepare.hpp"
#include "stub/child.hpp"

namespace replay {

/// The servers of a live run, found and checked.
struct Servers {
  std::unique_ptr<StubProcess> stub;
  std::vector<Target> targets;
  std::vector<MetricsEndpoint> endpoints;
  Secrets secrets;
};

/// Starts the stub if it is asked for, checks each server, and adds what they say to the run's
/// info. Throws an Error to refuse the run; no trace row has been sent.
Servers connect_servers(const RunOptions& options, PreparedRun& run);

}  // namespace replay
