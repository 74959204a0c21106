#pragma once

#include <cstdint>

namespace replay {

struct Normal {
  double mean = 0;
  double deviation = 0;
};

/// Of a drawn count. AIPerf rounds up, which adds a half to its mean.
enum class Rounding : uint8_t { nearest, up };

/// SplitMix64, with distributions built from IEEE arithmetic alone. The standard library's
/// distributions, `log` and `exp` differ between compilers; these give the same bits everywhere.
///
/// C++ leaves the order of a call's arguments open, so never draw twice in one expression.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31U);
  }

  uint32_t below(uint32_t bound) { return static_cast<uint32_t>(((next() >> 32U) * bound) >> 32U); }
  /// In (0, 1).
  double uniform();
  bool chance(double probability) { return uniform() < probability; }
  double exponential(double mean);
  /// A whole number of 1 or more, from the part of the distribution that lies above 0.
  uint32_t count(Normal normal, Rounding rounding);
  /// `sigma` is the deviation of the logarithm.
  double log_normal(double median, double sigma);
  /// A rank below `count`, drawn about in proportion to 1 / (rank + 1).
  uint32_t popular(uint32_t count);

 private:
  /// From a normal distribution around 0.
  double around_zero(double deviation);

  uint64_t state_;
};

/// A seed from the operating system. It is below 2^53, so it survives any JSON reader.
uint64_t fresh_seed();

}  // namespace replay
