#pragma once

// The search for the deployment that meets the objectives with the fewest GPUs. It takes more
// workers to be no worse than fewer, and so tries only a few of the combinations.

#include <functional>
#include <vector>

#include "experiment/experiment.hpp"
#include "experiment/layout.hpp"

namespace replay {

/// The setups that differ only in their workers.
struct SetupFamily {
  std::function<Place(Layout)> place_of;
  std::function<uint32_t(Layout)> gpus_of;
};

/// Makes the runs that find the cheapest setup of these families, which are all at one load, and
/// then the cheapest that also holds with slower steps. `layouts` are the ones to choose among; if
/// it is empty, any will do.
void search_cheapest(const std::vector<SetupFamily>& families, const std::vector<Layout>& layouts,
                     const MeasurePoint& measure);

}  // namespace replay
