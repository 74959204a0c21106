#pragma once

#include <cstdint>
#include <string_view>

namespace replay {

/// The number in [0, 1) that places a lane's first tree in its trace. It is the one that AgentX
/// draws for the same seed.
double draw_start_point(uint64_t seed, std::string_view trace_id, uint32_t lane);

}  // namespace replay
