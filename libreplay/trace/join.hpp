#pragma once

#include <string>

#include "trace/trace.hpp"

namespace replay {

/// Adds the rows of `part` to `mix`, at their own times and all of the kind `kind`. They share no
/// prefix with the rows that are there. Both traces are linked, and so is the result. Throws an
/// Error if the two cannot have one block size.
void join_traces(Trace& mix, Trace part, const std::string& kind);

}  // namespace replay
