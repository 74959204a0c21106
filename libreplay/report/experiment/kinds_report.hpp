#pragma once

// The setups of a sweep, kind by kind.

#include <string>

#include "experiment/ranking.hpp"
#include "page/page.hpp"

namespace replay {

/// "queue-order=priority and rag:workers=1".
std::string describe_labels(const Setup& labels);

/// Adds each kind's figures under each setup, and which kinds gain and lose against the first. It
/// adds nothing for fewer than two kinds or setups.
void add_kind_comparison(const Ranking& ranking, Section& section);

/// The answer of --without-each-kind.
std::string describe_largest_gain(const Ranking& ranking);

}  // namespace replay
