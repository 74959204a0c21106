#pragma once

#include <memory>
#include <vector>

#include "base/secrets.hpp"
#include "drive/live/dispatcher.hpp"
#include "drive/prepare.hpp"
#include "drive/stub_process.hpp"

namespace replay {

/// The servers of a live run, found and checked.
struct Servers {
  std::unique_ptr<StubProcess> stub;
  Routes routes;
  std::vector<Target> targets;  // One for each server.
  std::vector<MetricsEndpoint> endpoints;
  Secrets secrets;
};

/// Starts the stub if it is asked for, checks each server, and adds what they say to the run's
/// info. Throws an Error to refuse the run; no trace row has been sent.
Servers connect_servers(const RunSpec& spec, PreparedRun& run);

/// The caller adds `on_start` and `deliver`.
Job job_for(const PreparedRun& run, const Servers& servers, Scheduler& scheduler,
            Prompter& prompter);

}  // namespace replay
