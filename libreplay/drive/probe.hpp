#pragma once

#include <string>

#include "http/target.hpp"
#include "protocol/body.hpp"
#include "protocol/reply_reader.hpp"

namespace replay {

inline constexpr uint32_t probe_input_tokens = 32;
inline constexpr Nanos probe_timeout = 120s;  // A server's first request may compile kernels.

/// Sends one small request, shaped like the run's, that shares no prefix with any trace. Throws a
/// TransportError.
Reply probe(Target& target, const BodyOptions& options, Nanos timeout);

/// Whether replies can be made as long as their limit. Where that depends on the engine, it asks
/// for a reply that would end at once. Throws a TransportError.
bool forces_lengths(Target& target, const BodyOptions& options);

/// What the server's chat template adds for a reply and the message after it. 0 if it is unknown.
uint32_t tokens_of_turn(Target& target, const BodyOptions& options);

/// How a reply to the probe shows that the server does not do the work that it is asked for, if it
/// does. `tolerance` is --max-length-error.
std::optional<std::string> wrong_lengths(const Reply& reply, const BodyOptions& options,
                                         double tolerance);

/// For a server that rejects the probe or gets its lengths wrong: the fewest flags with which it
/// serves one as asked, or "".
std::string flags_that_help(Target& target, const BodyOptions& options, double tolerance,
                            Nanos timeout);

}  // namespace replay
