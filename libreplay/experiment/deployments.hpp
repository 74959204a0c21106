#pragma once

// The axes of a sweep over simulated deployments.

#include <memory>
#include <vector>

#include "experiment/points.hpp"

namespace replay {

/// Makes one axis of Layouts out of the lists of workers, prefill workers and decode workers. The
/// first are alternatives to each combination of the other two.
void join_worker_axes(SweepOptions& options);

/// Whether the question is which deployment is the cheapest. If so, it adds the axes that the user
/// has left open.
bool open_axes_for_cheapest(SweepOptions& options);

/// `Experiment::search_setups` for that question. `setups` has each combination of the other axes.
std::function<void(const MeasurePoint&)> cheapest_search(const SweepOptions& options,
                                                         const std::vector<Setup>& setups,
                                                         const std::shared_ptr<PointMaker>& maker);

/// With its first value for each axis that has no effect on this setup, as the router of one
/// worker.
Setup without_idle_values(const SweepOptions& options, Setup labels);

}  // namespace replay
