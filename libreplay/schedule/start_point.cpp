#include "schedule/start_point.hpp"

#include <array>
#include <bit>
#include <string>

#include <fmt/format.h>

#include "base/hash.hpp"

namespace replay {
namespace {

// AgentX calls NumPy's default_rng(seed).random(). To get the same bits, these two follow the
// published algorithms behind it: SeedSequence, and PCG64 with the XSL-RR output.

/// Multiplies and folds each value by a constant that changes from call to call.
struct Scrambler {
  uint32_t constant;
  uint32_t step;

  uint32_t operator()(uint32_t value) {
    value ^= constant;
    constant *= step;
    value *= constant;
    return value ^ (value >> 16U);
  }
};

std::array<uint64_t, 4> spread_seed(uint64_t seed) {
  Scrambler scramble_in{0x43B0D7E5, 0x931E8875};
  std::array<uint32_t, 4> pool{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32U)};
  for (uint32_t& word : pool) word = scramble_in(word);
  for (const uint32_t& source : pool) {
    for (uint32_t& word : pool) {
      if (&word == &source) continue;
      word = (0xCA01F9DD * word) - (0x4973F715 * scramble_in(source));
      word ^= word >> 16U;
    }
  }
  Scrambler scramble_out{0x8B51F9DD, 0x58F38DED};
  std::array<uint64_t, 4> words{};
  for (size_t half = 0; half < 8; ++half)
    words.at(half / 2) |= uint64_t{scramble_out(pool.at(half % 4))} << (32 * (half % 2));
  return words;
}

uint64_t first_pcg64(const std::array<uint64_t, 4>& words) {
  const auto wide = [](uint64_t high, uint64_t low) { return (__uint128_t{high} << 64U) | low; };
  const __uint128_t increment = (wide(words[2], words[3]) << 1U) | 1U;
  __uint128_t state = increment + wide(words[0], words[1]);
  for (int step = 0; step < 2; ++step)
    state = (state * wide(0x2360ED051FC65DA4, 0x4385DF649FCCF645)) + increment;
  return std::rotr(static_cast<uint64_t>(state ^ (state >> 64U)), static_cast<int>(state >> 122U));
}

}  // namespace

double draw_start_point(uint64_t seed, std::string_view trace_id, uint32_t lane) {
  Sha256 digest;
  digest.update(fmt::format("{}:{}:{}", seed, trace_id, lane));
  const uint64_t own_seed = std::stoull(digest.finish().substr(0, 16), nullptr, 16);
  return static_cast<double>(first_pcg64(spread_seed(own_seed)) >> 11U) * 0x1p-53;
}

}  // namespace replay
