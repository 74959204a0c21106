#pragma once

#include <atomic>
#include <latch>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/secrets.hpp"
#include "scrape/endpoint.hpp"
#include "scrape/scrape_log.hpp"

namespace replay {

/// Scrapes into a run folder, with a thread for each endpoint: a slow one holds up neither the
/// replay nor the others. Nothing that goes wrong here stops a run.
class Scraper {
 public:
  /// Returns once it has tried for every endpoint's baseline.
  Scraper(const std::vector<MetricsEndpoint>& endpoints, Nanos interval, const Secrets& secrets,
          fs::path folder);

  /// Takes the last scrapes. With `settle`, it first gives the counters time to catch up.
  void finish(bool settle);

 private:
  struct Watch;

  void watch(const std::stop_token& stop, size_t index, MetricsEndpoint endpoint);
  void scrape(Watch& watch, ScrapePhase phase);

  Nanos interval_;
  const Secrets& secrets_;
  fs::path folder_;
  Nanos clock_offset_ = unix_now() - Clock::now().time_since_epoch();
  std::mutex mutex_;         // Guards the file.
  std::optional<File> log_;  // None after a failed write, which may have left half a line.
  std::latch baselines_;
  std::atomic<bool> settle_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace replay
