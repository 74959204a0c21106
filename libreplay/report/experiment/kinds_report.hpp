#pragma once

// The setups of a sweep at its highest load, kind by kind. `at_load` names that load, or is "".

#include <string>

#include "experiment/ranking.hpp"
#include "page/page.hpp"

namespace replay {

/// "queue-order=priority and rag:workers=1".
std::string describe_labels(const Setup& labels);

/// Adds each kind's figures under each setup, and which kinds gain and lose against the first. It
/// adds nothing for fewer than two kinds or setups.
void add_kind_comparison(const Ranking& ranking, const std::string& at_load, Section& section);

/// The answer of --without-each-kind.
std::string describe_largest_gain(const Ranking& ranking, const std::string& at_load);

}  // namespace replay
