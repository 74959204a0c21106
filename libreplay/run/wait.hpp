#pragma once

#include <cstdint>

#include "run/servers.hpp"

namespace replay {

// Waits that a signal cuts short.

void wait_until_unix_time(Nanos time);

enum class ServerState : uint8_t { idle, busy, no_gauge };

/// Until the servers' own gauges show no request, but no longer than `patience`.
ServerState wait_until_idle(Servers& servers, Nanos patience);

}  // namespace replay
