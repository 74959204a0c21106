#pragma once

#include <optional>
#include <string>

#include "dispatch/job.hpp"
#include "dispatch/reply.hpp"
#include "prompt/body.hpp"

namespace replay {

/// What passes from one turn of a session to the next.
struct Conversation {
  std::string history;  // Messages, each followed by a comma.
  Nanos due{};          // Of the next turn.
  Nanos turn_wait{};    // From then until the turn before it ended.
};

/// The body of a row's request. It depends on its conversation only if history is appended.
std::string body_of(const Job& job, const BodyMaker& bodies, const Row& row,
                    const Conversation& conversation);

enum class Sequel : uint8_t { none, next_turn, cut_by_duration };

/// Moves on from `row`, whose reply ended at `end`.
Sequel advance(const Job& job, const BodyMaker& bodies, const Row& row, const Reply& reply,
               Nanos end, Conversation& conversation);

}  // namespace replay
