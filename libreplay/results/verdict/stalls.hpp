#pragma once

#include <vector>

#include "results/run_data.hpp"

namespace replay {

/// Whether the request at this place in `run.records` did not succeed while those next to it did,
/// and the next one did not have to wait for it. Its silence is then its own, not the server's.
bool is_stray_failure(const RunData& run, size_t place);

/// The stretches longer than --stall in which requests waited or failed and no signal came.
std::vector<Span> find_stalls(const RunData& run);

/// For each of `run.records`, whether it could not connect, or got a 502 from a gateway through
/// which nothing else was being served. A 502 beside other work is overload.
std::vector<bool> found_no_server(const RunData& run);

struct Outage {
  Span time;
  size_t requests = 0;
  uint32_t url_index = 0;
  bool has_gateway = false;
};

/// The stretches in which several requests in a row to one server found it gone.
std::vector<Outage> find_outages(const RunData& run);

}  // namespace replay
