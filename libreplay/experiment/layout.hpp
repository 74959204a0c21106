#pragma once

// The workers of a simulated setup, as one value of a sweep's axis: "4", or "1p3d".

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "spec/run_spec.hpp"

namespace replay {

struct Layout {
  /// Those of a deployment that it stands for.
  static constexpr auto keys =
      std::to_array<std::string_view>({"workers", "prefill_workers", "decode_workers"});

  uint32_t workers = 1;  // In all.
  uint32_t prefill = 0;  // Of those. 0 if all do both prefill and decode.

  auto operator<=>(const Layout&) const = default;

  [[nodiscard]] std::string text() const;
  /// Gives the spec these workers in place of any that it had.
  void apply(RunSpec& spec) const;
};

/// Throws an Error for any other text than `Layout::text` gives.
Layout parse_layout(std::string_view text);

/// Takes a flag of the deployment, by its key in a model file, out of the spec.
void forget_deployment_flag(RunSpec& spec, std::string_view key);

}  // namespace replay
