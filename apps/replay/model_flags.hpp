#pragma once

#include <vector>

#include "cache_flags.hpp"
#include "calibrate/calibrate.hpp"

namespace replay {

// These flags store nothing: `model_options` finds them among those that were given. So a command
// that has --max-running or --page-size for its stub can use the same flag for both.

Flag like_flag(std::string help);
/// A flag for each setting of a deployment, but for the host tier.
Flags deployment_flags();
/// The same without those that the stub has too.
Flags deployment_flags_beside_stub();
/// --tier, for a command that has no other use for it.
Flags host_tier_flags(CacheArguments& cache);

/// Throws an Error for a tier or a policy that the model does not have.
ModelOptions model_options(const std::vector<Given>& given, const CacheArguments& cache);

/// The first that was given of those that only a model takes, --like included.
const Given* find_model_flag(const std::vector<Given>& given);

}  // namespace replay
