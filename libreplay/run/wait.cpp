#include "run/wait.hpp"

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "scrape/engine.hpp"

namespace replay {
namespace {

std::optional<double> requests_in_servers(Servers& servers) {
  std::optional<double> total;
  for (MetricsEndpoint& endpoint : servers.endpoints) {
    try {
      if (const auto count = requests_inside(endpoint.scrape(servers.secrets).exposition))
        total = total.value_or(0) + *count;
    } catch (const Error&) {
      continue;  // The scraper tells of an endpoint that does not answer.
    }
  }
  return total;
}

}  // namespace

void wait_until_unix_time(Nanos time) {
  while (!deferred_signal() && unix_now() < time)
    std::this_thread::sleep_for(std::min<Nanos>(time - unix_now(), 50ms));
}

ServerState wait_until_idle(Servers& servers, Nanos patience) {
  const auto begun = Clock::now();
  for (bool said = false; !deferred_signal(); wait_until_unix_time(unix_now() + 250ms)) {
    const auto count = requests_in_servers(servers);
    if (!count) return ServerState::no_gauge;
    if (*count < 1) return ServerState::idle;
    if (Clock::now() - begun >= patience) break;
    if (!said)
      log::info(fmt::format("Waiting for the server to end its {:.0f} requests ...", *count));
    said = true;
  }
  return ServerState::busy;
}

}  // namespace replay
