#include "drive/wait.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"

namespace replay {
namespace {

constexpr Nanos poll_interval = 250ms;

Snapshot snapshot_or_none(MetricsEndpoint& endpoint, const Secrets& secrets) {
  try {
    return snapshot_of(endpoint.scrape(secrets).exposition);
  } catch (const Error&) {
    return {};  // The scraper tells of an endpoint that does not answer.
  }
}

/// The servers' latest snapshots, and since when they have been the same.
struct Polled {
  std::vector<Snapshot> snapshots;
  Clock::time_point changed = Clock::now();

  /// An endpoint that had nothing to say is not asked again: it may take seconds to fail.
  void poll(Servers& servers) {
    for (size_t i = 0; i < snapshots.size(); ++i) {
      if (snapshots[i] == Snapshot()) continue;
      const Snapshot now = snapshot_or_none(servers.endpoints[i], servers.secrets);
      if (std::exchange(snapshots[i], now) != now) changed = Clock::now();
    }
  }

  /// For `delays` times as long as the slowest engine may take to publish.
  [[nodiscard]] bool has_stood_still(int delays) const {
    return std::ranges::all_of(snapshots, [&](const Snapshot& snapshot) {
      return Clock::now() - changed >= delays * snapshot.publishing_delay;
    });
  }
};

}  // namespace

void wait_until_unix_time(Nanos time) {
  while (!deferred_signal() && unix_now() < time)
    std::this_thread::sleep_for(std::min<Nanos>(time - unix_now(), 50ms));
}

std::vector<Snapshot> take_snapshots(Servers& servers) {
  std::vector<Snapshot> snapshots;
  snapshots.reserve(servers.endpoints.size());
  for (MetricsEndpoint& endpoint : servers.endpoints)
    snapshots.push_back(snapshot_or_none(endpoint, servers.secrets));
  return snapshots;
}

ServerState wait_until_idle(Servers& servers, Nanos patience,
                            const std::function<bool(const std::vector<Snapshot>&)>& may_be_done) {
  const auto begun = Clock::now();
  Polled polled{take_snapshots(servers)};
  for (bool said = false; !deferred_signal(); polled.poll(servers)) {
    std::optional<double> count;
    bool counts_tokens = true;
    for (const Snapshot& snapshot : polled.snapshots) {
      if (snapshot.requests) count = count.value_or(0) + *snapshot.requests;
      if (snapshot.requests > 0.0 && !snapshot.output_tokens) counts_tokens = false;
    }
    if (!count) return ServerState::no_gauge;
    if (*count < 1) return ServerState::idle;
    if (counts_tokens && polled.has_stood_still(2) &&
        (!may_be_done || may_be_done(polled.snapshots))) {
      log::notice(
          fmt::format("the server's gauge stays at {:.0f}, but it has counted no token for {}, so "
                      "it is taken to be idle",
                      *count, format_duration(Clock::now() - polled.changed)));
      return ServerState::idle;
    }
    if (Clock::now() - begun >= patience) break;
    if (!std::exchange(said, true))
      log::info(fmt::format("Waiting for the server to end its {:.0f} requests ...", *count));
    wait_until_unix_time(unix_now() + poll_interval);
  }
  return ServerState::busy;
}

void wait_for_counters(Servers& servers, const std::vector<Snapshot>& before, double output_tokens,
                       Nanos patience) {
  const auto deadline = Clock::now() + patience;
  for (Polled polled{before}; !deferred_signal();
       wait_until_unix_time(unix_now() + poll_interval)) {
    polled.poll(servers);
    const auto counted = output_between(before, polled.snapshots);
    if (!counted || *counted >= output_tokens || polled.has_stood_still(1) ||
        Clock::now() >= deadline)
      return;
  }
}

}  // namespace replay
