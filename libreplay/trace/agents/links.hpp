#pragma once

#include "trace/trace.hpp"

namespace replay {

/// Gives the sorted rows of agent trees their edges: next turns, spawns, joins and barriers. Each
/// tree becomes a conversation whose turns are numbered so that every edge leads forward. Rows that
/// shaping has dropped are passed over. Throws an Error past the limit on edges.
void link_trees(Trace& trace);

}  // namespace replay
