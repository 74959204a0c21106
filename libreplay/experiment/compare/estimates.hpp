#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiment/compare/change.hpp"
#include "experiment/compare/pairs.hpp"
#include "results/result.hpp"

// How much a figure changed from A to B, and how sure that is.

namespace replay {

using Runs = std::vector<const Result*>;

/// The runs of A and of B. Each side is one run, or the repeats of one.
struct Sides {
  Runs a, b;
  bool took_turns = false;  // The first of B ran right after the first of A, and so on.

  [[nodiscard]] bool has_repeats() const { return a.size() + b.size() > 2; }
};

/// For all rows, or those of one kind. A request that did not succeed is infinitely slow, and a
/// closed loop or a rate counts only within its steady window.
///
/// With one run a side, the change is over the `pairs` of rows that both sent. With repeats a
/// figure is the mean of the runs' own, and its interval comes from how they differ. That takes in
/// the noise between runs, which the rows of one run cannot show.
Change estimate_change(const Sides& sides, const std::vector<Pair>& pairs, const Measure& measure,
                       const std::optional<std::string>& kind);

}  // namespace replay
