#pragma once

#include <optional>
#include <string>

#include "trace/findings.hpp"
#include "trace/trace.hpp"

namespace replay {

/// Numbers the conversations and turns of sorted rows, and gives them their edges: to the next turn
/// and, between the streams of an agent tree, spawns, joins and barriers. Throws an Error past the
/// limit on those.
void link_turns(Trace& trace);

/// For rows as they were read: times the later turns, sorts the rows by time, and links them. A
/// session's turns are in the order of `Row::turn`, and then of the file.
void order_and_link(Trace& trace);

/// The same for linked rows whose times have changed. A session's turns keep their order.
void reorder_and_link(Trace& trace);

/// Settles for each session whether its turns are sent after the earlier ones, by `append` or else
/// by their ids, and says so in `findings`.
void decide_history(Trace& trace, std::optional<bool> append, Findings& findings);
/// Gives each turn that is sent after the earlier ones the length of those.
void count_history(Trace& trace, Findings& findings);

size_t count_conversations(const Trace& trace);

}  // namespace replay
