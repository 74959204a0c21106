#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "experiment/compare/estimates.hpp"

// The limits of --fail-on. A gate fails closed: it passes only what is shown to be within its
// limit, fails only what is shown to be beyond, and otherwise says what would tell.

namespace replay {

struct Gate {
  std::optional<std::string> kind;
  Measure measure;
  double limit = 0;

  /// "chat: TTFT p50".
  [[nodiscard]] std::string label() const;
};

/// "[KIND:]METRIC[:pNN]=10%".
Gate parse_gate(std::string_view text);

struct GateResult {
  Gate gate;
  Change change;
  std::optional<bool> passed;  // Unknown if the runs cannot tell.
  std::string reason;          // Why they cannot.
  /// What is likely to tell: runs of this many rows or, for repeats, this many runs of each side.
  std::optional<uint64_t> rows_needed, repeats_needed;
};

GateResult judge_gate(const Gate& gate, const Change& change, const Sides& sides);

}  // namespace replay
