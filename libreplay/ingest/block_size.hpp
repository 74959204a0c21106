#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "trace/findings.hpp"
#include "trace/trace.hpp"

namespace replay {

inline constexpr uint32_t default_block_size = 512;

/// The power of two, up to 512, at which every row with ids has floor or ceil(length / size) of
/// them. Of several it prefers 512, 64 and 16, the sizes of the public traces, then the largest.
std::optional<uint32_t> infer_block_size(const Trace& trace);

/// Adds a fault for each row that has more ids than blocks of `trace.block_size`.
void check_blocks(const Trace& trace, Findings& findings, std::string_view why_this_size = "");

/// For a trace with no inferable size: gives it the one that most rows fit, or else the default. A
/// row with too many ids for that is a fault, and one with too few draws a warning.
void assume_block_size(Trace& trace, Findings& findings);

}  // namespace replay
