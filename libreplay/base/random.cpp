#include "base/random.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "base/hash.hpp"

namespace replay {
namespace {

double portable_log(double x) {
  int exponent = 0;
  const double mantissa = std::frexp(x, &exponent);
  const double z = (mantissa - 1) / (mantissa + 1);  // log(m) = 2 atanh(z)
  double sum = 0;
  for (int n = 31; n > 0; n -= 2) sum = (sum * z * z) + (1.0 / n);
  return (2 * z * sum) + (exponent * std::numbers::ln2);
}

double portable_exp(double x) {
  const double twos = std::floor(x / std::numbers::ln2);
  const double rest = x - (twos * std::numbers::ln2);
  double sum = 1;
  for (int n = 18; n > 0; --n) sum = 1 + (sum * rest / n);
  return std::ldexp(sum, static_cast<int>(twos));
}

}  // namespace

double Random::uniform() { return (static_cast<double>(next() >> 12U) + 0.5) * 0x1p-52; }

double Random::exponential(double mean) { return -mean * portable_log(uniform()); }

double Random::around_zero(double deviation) {
  while (true) {  // Marsaglia's polar method
    const double x = (2 * uniform()) - 1;
    const double y = (2 * uniform()) - 1;
    const double square = (x * x) + (y * y);
    if (square < 1) return deviation * x * std::sqrt(-2 * portable_log(square) / square);
  }
}

double Random::log_normal(double median, double sigma) {
  return median * portable_exp(around_zero(sigma));
}

uint32_t Random::count(Normal normal, Rounding rounding) {
  double value = normal.mean;
  if (normal.deviation > 0) {
    do {
      value = std::max(normal.mean, 0.0) + around_zero(normal.deviation);
    } while (value <= 0);
    if (rounding == Rounding::up) value = std::ceil(value);
  }
  return static_cast<uint32_t>(std::clamp(std::round(value), 1.0, 1e9));
}

uint32_t Random::popular(uint32_t count) {
  const auto rank = static_cast<uint32_t>(portable_exp(uniform() * portable_log(count + 1.0)));
  return std::clamp(rank, 1U, count) - 1;
}

uint64_t fresh_seed() {
  std::random_device device;
  const uint64_t high = device();
  return json_safe((high << 32U) | device());
}

}  // namespace replay
