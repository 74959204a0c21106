#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "experiment/compare/change.hpp"

namespace replay {

/// A regression that fails the comparison.
struct Gate {
  std::optional<std::string> kind;
  Measure measure;
  double limit = 0;
};

/// "[KIND:]METRIC[:pNN]=10%".
Gate parse_gate(std::string_view text);

struct GateResult {
  Gate gate;
  Change change;

  /// The change is both real and over the limit.
  [[nodiscard]] bool has_failed() const;
  /// It has not failed, but only because the noise could hide a change over the limit.
  [[nodiscard]] bool is_inconclusive() const;
};

}  // namespace replay
