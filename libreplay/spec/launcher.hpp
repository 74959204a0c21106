#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "record/run_info.hpp"

namespace replay {

/// Looks up an environment variable.
using Variables = std::function<std::optional<std::string>(const char*)>;

/// The place that MPI, Slurm or a Kubernetes Indexed Job gave this process. `given_count` is the N
/// of auto/N.
Shard launched_shard(const Variables& variables, const std::optional<std::string>& given_count);

/// "I/N", or "auto" or "auto/N" for the launcher's choice.
Shard parse_shard(std::string_view text);

/// Unix seconds, as time since the epoch.
Nanos parse_start_time(std::string_view text);

}  // namespace replay
