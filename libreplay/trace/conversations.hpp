#pragma once

#include <optional>
#include <string>

#include "trace/findings.hpp"
#include "trace/trace.hpp"

namespace replay {

/// Sorts the rows by time or, for a closed loop, by conversation.
void sort_rows(Trace& trace, bool by_conversation = false);

/// Numbers the conversations and turns of sorted rows, and gives each later turn its edge from the
/// turn before it.
void link_turns(Trace& trace);

/// Times the later turns, sorts the rows by time, and links them.
void order_and_link(Trace& trace);

/// Settles for each session whether its turns are sent after the earlier ones, by `append` or else
/// by their ids, and says so in `findings`.
void settle_history(Trace& trace, std::optional<bool> append, Findings& findings);

size_t count_conversations(const Trace& trace);

}  // namespace replay
