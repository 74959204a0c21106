#pragma once

#include <string>

#include "dispatch/reply_reader.hpp"
#include "http/target.hpp"
#include "prompt/body.hpp"

namespace replay {

inline constexpr uint32_t probe_input_tokens = 32;
inline constexpr uint32_t probe_output_tokens = 4;

/// Sends one small request, shaped like the run's, that shares no prefix with any trace. Throws a
/// TransportError.
Reply probe(Target& target, const BodyOptions& options, Nanos timeout);

/// For a server that rejects the probe: the fewest flags that make it accept one, or "".
std::string flags_that_help(Target& target, const BodyOptions& options, Nanos timeout);

}  // namespace replay
