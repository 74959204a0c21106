#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/random.hpp"
#include "trace/trace.hpp"

namespace replay {

/// Plain synthetic load: rows of given lengths, with no times.
struct FixedLoad {
  struct Lengths {
    Normal input;
    Normal output;  // A mean of 0: no limit.
    double weight = 1;
  };

  Lengths lengths;
  std::vector<Lengths> mix;  // In place of `lengths`.

  // A first turn begins with these, in this order.
  uint32_t shared_prefix = 0;
  uint32_t own_context = 0;
  uint32_t pooled_prefix = 0;  // One of `pool_size`.
  uint32_t pool_size = 0;
  bool adds_prefixes = false;  // The prefixes come on top of the input's length, not within it.

  Normal turns{1};
  Normal delay_ms;
  double delay_factor = 1;
  Rounding rounding = Rounding::nearest;
  std::optional<uint32_t> conversations;

  [[nodiscard]] bool is_wanted() const { return lengths.input.mean > 0 || !mix.empty(); }
  /// "synthetic-8000-1000".
  [[nodiscard]] std::string name() const;
  /// Equal for loads whose rows are equal, as far as both go.
  [[nodiscard]] std::string sha256() const;
};

/// The conversations that are made when their number is open. A run goes round them, and each lap
/// has text of its own behind the shared prefixes.
inline constexpr uint32_t conversations_a_lap = 16'384;

/// The lengths follow from the options alone, so any two runs can be compared row by row. The rows
/// are not linked yet.
Trace make_rows(const FixedLoad& load);

}  // namespace replay
