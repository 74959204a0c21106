#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "cache/prefix_cache.hpp"
#include "stub/options.hpp"
#include "stub/queue.hpp"

namespace replay {

/// The stub's real counters, served under an engine's names. Its first tier stands for the GPU, its
/// second for host memory, and the rest for disk.
class StubMetrics {
 public:
  explicit StubMetrics(const StubOptions& options) : options_(options) {}

  void count(Clock::time_point arrived, const Booking& booking, uint32_t prompt_tokens,
             uint32_t tokens);
  std::string exposition(const PrefixCache& cache, Clock::time_point now);

 private:
  static constexpr std::array queue_bounds{0.001, 0.01, 0.1, 1.0, 10.0, 100.0};

  struct Active {
    Clock::time_point start;
    Clock::time_point first_token;
    uint32_t tokens;
  };

  void retire(Clock::time_point now);

  const StubOptions& options_;
  uint64_t prompt_tokens_ = 0;
  uint64_t output_tokens_ = 0;
  uint64_t requests_ = 0;
  double queue_seconds_ = 0;
  std::array<uint64_t, queue_bounds.size()> queue_buckets_{};
  std::multimap<Clock::time_point, Active> active_;  // By end.
};

}  // namespace replay
