#pragma once

#include <functional>
#include <string>

#include "base/units.hpp"
#include "http/target.hpp"

namespace replay {

struct Response {
  MessageHead head;
  std::string body;
};

using BodyTest = std::function<bool(std::string_view body)>;

/// Sends one whole request on a connection of its own and blocks until the response has come; for
/// traffic that is not measured. If the target has no address yet, it gets the first of its host's
/// that accepts the connection. It stops reading a body of which it `has_enough`, even if the
/// server keeps it open. Throws a TransportError.
Response fetch(Target& target, const std::string& request, Nanos timeout,
               const BodyTest& has_enough = {});

/// Gives a target that could not be reached its host's first address, so that it can still be
/// tried.
void assume_address(Target& target);

}  // namespace replay
