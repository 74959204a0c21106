#pragma once

#include <string>

#include "experiment/compare/comparison.hpp"
#include "page/page.hpp"

// The sentences with which a comparison opens. `results` are the two runs, A and B.

namespace replay {

/// "+12.5%" or, for a share, "+1.2 pt".
std::string signed_change(bool is_share, double change);

/// For all rows, or for those of one kind.
Banner outcome_of(const Results& results, const Comparison& comparison, const GroupChanges& group);

/// What differed in the deployments, and why either run had slow requests. "" if there is nothing
/// to say.
std::string describe_reasons(const Results& results, const Comparison& comparison);

}  // namespace replay
