#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "trace/trace.hpp"

namespace replay {

/// What a request asks of its reply's length, from the strictest to the loosest.
enum class LengthRule : uint8_t {
  exact,
  at_most,
  none,  // A field replaces our limit, or asks for several replies.
};

inline constexpr auto length_rule_names =
    std::to_array<std::string_view>({"exact", "at_most", "none"});

/// What is left of `rule` once a body has these fields too.
LengthRule length_rule(LengthRule rule, const std::vector<ExtraField>& fields);

}  // namespace replay
