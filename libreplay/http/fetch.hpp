#pragma once

#include <string>

#include "base/units.hpp"
#include "http/target.hpp"

namespace replay {

struct Response {
  MessageHead head;
  std::string body;
};

/// Sends one whole request on a connection of its own and blocks until the response has come; for
/// traffic that is not measured. If the target has no address yet, it gets the first of its host's
/// that accepts the connection. A body that ends in `last_words` is whole even if the server
/// keeps it open. Throws a TransportError.
Response fetch(Target& target, const std::string& request, Nanos timeout,
               std::string_view last_words = "");

/// Gives a target that could not be reached its host's first address, so that it can still be
/// tried.
void assume_address(Target& target);

}  // namespace replay
