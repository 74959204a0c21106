#pragma once

#include <string>
#include <string_view>

#include "http/target.hpp"
#include "prompt/body.hpp"

namespace replay {

/// A whole HTTP request that asks `target` for a completion.
std::string completion_request(const Target& target, const BodyOptions& options,
                               std::string_view body, std::string request_id,
                               const std::string& correlation_id);

}  // namespace replay
