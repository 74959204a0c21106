#pragma once

#include <string>
#include <string_view>

#include "http/target.hpp"
#include "protocol/body.hpp"

namespace replay {

struct RequestIds {
  std::string request;
  std::string conversation;
  std::string parent;  // The root's, for another stream of an agent tree.
};

/// The head of an HTTP request that asks `target` for a completion.
std::string completion_head(const Target& target, const BodyOptions& options, size_t body_size,
                            RequestIds ids);

}  // namespace replay
