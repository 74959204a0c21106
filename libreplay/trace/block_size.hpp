#pragma once

#include <cstdint>
#include <optional>

#include "trace/findings.hpp"
#include "trace/trace.hpp"

namespace replay {

inline constexpr uint32_t default_block_size = 512;

/// The power of two, up to 512, at which every row with ids has floor or ceil(length / size) of
/// them. Of several it prefers 512, 64 and 16, the sizes of the public traces, then the largest.
std::optional<uint32_t> infer_block_size(const Trace& trace);

/// Adds a fault for each row that has more ids than blocks of `trace.block_size`.
void check_blocks(const Trace& trace, Findings& findings);

/// For a trace with no inferable size: names the first row that no size shares with those before
/// it, as a warning if the default size can hold every row and as a fault if not.
void explain_no_block_size(const Trace& trace, Findings& findings);

}  // namespace replay
