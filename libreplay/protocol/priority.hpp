#pragma once

#include <cstdint>
#include <vector>

#include "base/enums.hpp"
#include "trace/trace.hpp"

namespace replay {

BOOST_DEFINE_FIXED_ENUM_CLASS(Priority, uint8_t, high, normal, low)

/// Engines differ in the field that holds a priority, and in which end is the urgent one.
enum class PriorityStyle : uint8_t { vllm, sglang, sglang_low_first, dynamo, trtllm };

/// The field that asks for this priority. Dynamo's keeps what `fields` have under its name.
ExtraField priority_field(PriorityStyle style, Priority priority,
                          const std::vector<ExtraField>& fields);

/// Whether a request with no priority ranks below `normal`, so that it must be sent one.
constexpr bool ranks_unmarked_last(PriorityStyle style) {
  return style != PriorityStyle::vllm && style != PriorityStyle::trtllm;
}

}  // namespace replay
