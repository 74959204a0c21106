#pragma once

#include <optional>

#include "run/servers.hpp"

namespace replay {

// Waits that a signal cuts short.

void wait_until_unix_time(Nanos time);

/// Until the servers' own gauges show no request. Returns whether they did within `patience`, or
/// nothing if they have no such gauges.
std::optional<bool> wait_until_idle(Servers& servers, Nanos patience);

}  // namespace replay
