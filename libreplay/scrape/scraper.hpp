#pragma once

#include <atomic>
#include <latch>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "base/secrets.hpp"
#include "base/units.hpp"
#include "scrape/endpoint.hpp"
#include "scrape/prometheus.hpp"
#include "scrape/scrape_log.hpp"

namespace replay {

/// What one scrape says of whether an engine is at work. What it does not say is unset.
struct Snapshot {
  std::optional<double> requests;  // That run or wait.
  std::optional<double> prompt_tokens, output_tokens;
  std::optional<double>
      kv_usage;  // It moves while requests decode, where tokens are counted only at their ends.
  bool is_frontend = false;
  Nanos publishing_delay{};

  bool operator==(const Snapshot&) const = default;
};

Snapshot snapshot_of(const Exposition& scrape);

/// The output tokens that the same endpoints have counted between two moments. Frontends count
/// only if no worker does. Nothing if no endpoint has such a counter.
std::optional<double> output_between(std::span<const Snapshot> before,
                                     std::span<const Snapshot> after);

/// When scrape `number` is due. It is up to half an interval early or late, in a pattern that never
/// repeats, so that traffic with a period of its own is seen at all its phases.
Nanos scrape_time(int64_t number, Nanos interval);

/// Scrapes into a run folder, with a thread for each endpoint: a slow one holds up neither the
/// replay nor the others. Nothing that goes wrong here stops a run.
class Scraper {
 public:
  /// Returns once it has tried for every endpoint's baseline.
  Scraper(const std::vector<MetricsEndpoint>& endpoints, Nanos interval, const Secrets& secrets,
          fs::path folder);

  /// One for each endpoint.
  [[nodiscard]] const std::vector<Snapshot>& baselines() const { return baselines_; }
  /// Takes the last scrapes. With `settle`, it first waits a moment for the last request's counts.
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
  std::vector<Snapshot> baselines_;
  std::latch started_;
  std::once_flag origin_set_;
  Clock::time_point origin_;  // Of the scrapes' times.
  std::atomic<bool> settle_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace replay
