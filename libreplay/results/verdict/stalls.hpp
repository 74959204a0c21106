#pragma once

#include <vector>

#include "results/run_data.hpp"

namespace replay {

/// The stretches longer than --stall in which requests waited or failed and no signal came.
std::vector<Span> find_stalls(const RunData& run);

struct Outage {
  Span time;
  size_t requests = 0;
};

/// The stretches in which several requests in a row to one server could not connect.
std::vector<Outage> find_outages(const RunData& run);

}  // namespace replay
