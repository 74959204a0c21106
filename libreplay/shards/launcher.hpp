#pragma once

#include <string_view>

#include "record/run_info.hpp"

namespace replay {

/// "I/N", "auto" or "auto/N". `auto` reads the variables of Open MPI, Slurm or a Kubernetes Indexed
/// Job.
Shard parse_shard(std::string_view text);

/// Unix seconds, as time since the epoch.
Nanos parse_start_time(std::string_view text);

}  // namespace replay
