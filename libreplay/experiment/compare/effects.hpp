#pragma once

#include <optional>
#include <string>
#include <vector>

#include "results/result.hpp"

// What two deployments differed in, and what followed from it apart from the latencies.

namespace replay {

/// A setting as each run shows it, if it does.
struct SettingPair {
  std::string key;
  std::string label;
  std::optional<std::string> a, b;
  bool is_main = false;

  /// For `a` or `b`.
  [[nodiscard]] std::string in_words(const std::optional<std::string>& value) const;
  [[nodiscard]] bool differs() const { return a && b && a != b; }
};

/// The engine, the model and the GPUs, and then the engine's settings with the main ones first.
std::vector<SettingPair> pair_settings(const Result& a, const Result& b);

/// A figure of a whole run. It has no interval, since one run gives one value.
struct FigurePair {
  enum class Unit : uint8_t { rate, ms, count, share };

  std::string_view key;
  std::string_view label;
  Unit unit = Unit::rate;
  std::optional<double> a, b;

  /// Relative to A or, for a share, as a difference.
  [[nodiscard]] std::optional<double> change() const;
};

inline constexpr std::string_view output_effect = "output_token_throughput";

/// Each is the mean over a side's runs. One that neither side has is left out.
std::vector<FigurePair> effects_between(const std::vector<const Result*>& a,
                                        const std::vector<const Result*>& b);

}  // namespace replay
