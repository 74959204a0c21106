#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "cache/prefix_cache.hpp"
#include "serving/cluster.hpp"
#include "stub/options.hpp"
#include "stub/queue.hpp"

namespace replay {

/// The stub's real counters and gauges.
struct StubCounts {
  uint64_t prompt_tokens = 0;
  uint64_t output_tokens = 0;
  std::array<uint64_t, 3> hits{};  // On the GPU, in host memory, and on disk.
  uint64_t loaded_back_tokens = 0;
  uint64_t host_tokens = 0;  // Of one worker. 0 if there is no such tier.
  uint64_t preemptions = 0;
  serving::QueueTimes queue_times;
  serving::Gauges gauges;
};

StubCounts counts_of(const serving::Cluster& cluster);

/// The text of /metrics, under an engine's names.
std::string stub_exposition(const StubCounts& counts, const StubOptions& options);

/// Keeps the counts of a stub with fixed times. Its first tier stands for the GPU, its second for
/// host memory, and the rest for disk.
class StubMetrics {
 public:
  explicit StubMetrics(const StubOptions& options) : options_(options) {}

  void count(Clock::time_point arrived, const Booking& booking, uint32_t prompt_tokens,
             uint32_t tokens);
  StubCounts counts(const PrefixCache& cache, Clock::time_point now);

 private:
  struct Active {
    Clock::time_point start;
    Clock::time_point first_token;
    uint32_t tokens;
  };

  void retire(Clock::time_point now);

  const StubOptions& options_;
  StubCounts counts_;                                // Its output is that of the retired requests.
  std::multimap<Clock::time_point, Active> active_;  // By end.
};

}  // namespace replay
