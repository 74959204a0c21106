#pragma once

#include <vector>

#include "drive/preflight.hpp"
#include "drive/servers.hpp"

namespace replay {

/// Finds the engine behind each route, gives its kinds their priorities in that engine's field, and
/// probes that it takes them. `found` is by route. Throws an Error if the engine is not known.
void send_priorities(const RunSpec& spec, const std::vector<Preflight>& found, Servers& servers,
                     PreparedRun& run);

}  // namespace replay
