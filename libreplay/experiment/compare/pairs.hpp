#pragma once

#include <string>
#include <vector>

#include "results/run_data.hpp"

// The same trace row in two runs, and the signs that it was not the same work.

namespace replay {

struct Pair {
  const Record* a;
  const Record* b;

  [[nodiscard]] bool succeeded() const { return !a->failure && !b->failure; }
};

/// Stands in for the record of a row that a run did not send, or did not write down.
const Record& lost_row();

/// In the order in which `a` sent them. Where both selected the same rows, one that only one of
/// them has a record of was lost in the other.
std::vector<Pair> pair_rows(const RunData& a, const RunData& b);

/// How the pairs are not the same work, if so. Where replies may end early, or a folder does not
/// say what was asked, only the other run shows that a server did less.
std::vector<std::string> signs_of_unequal_work(const std::vector<Pair>& pairs);

}  // namespace replay
