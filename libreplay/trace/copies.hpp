#pragma once

#include <string>
#include <vector>

#include "trace/shape.hpp"

namespace replay {

/// Replaces the trace with the copies and laps that `shaping` asks for, each with its own prefixes,
/// and says so in `changes`. Throws an Error if they are too many.
void overlay_copies(Trace& trace, const Shaping& shaping, std::vector<std::string>& changes);

}  // namespace replay
