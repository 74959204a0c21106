#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "drive/servers.hpp"
#include "scrape/scraper.hpp"

namespace replay {

// Waits that a signal cuts short.

void wait_until_unix_time(Nanos time);

enum class ServerState : uint8_t { idle, busy, no_gauge };

/// Until the servers' own gauges show no request, but no longer than `patience`. Some gauges keep
/// their last value when the engine falls idle, so it also ends once no token has been counted for
/// some seconds, provided that `may_be_done` holds.
ServerState wait_until_idle(
    Servers& servers, Nanos patience,
    const std::function<bool(const std::vector<Snapshot>&)>& may_be_done = {});

/// One for each endpoint. That of one that does not answer is empty.
std::vector<Snapshot> take_snapshots(Servers& servers);

inline constexpr Nanos longest_counter_wait = 15s;

/// Engines may publish their counters late. This waits until those have risen from `before` by the
/// `output_tokens` that we received, or else until they stand still, but no longer than `patience`.
void wait_for_counters(Servers& servers, const std::vector<Snapshot>& before, double output_tokens,
                       Nanos patience = longest_counter_wait);

}  // namespace replay
