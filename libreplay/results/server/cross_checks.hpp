#pragma once

#include <string>
#include <vector>

#include "results/server/server.hpp"
#include "scrape/scraped_servers.hpp"

// What the servers' metrics say is held against what we saw ourselves.

namespace replay {

/// Why the counters of hits are not believed, or "".
std::string doubt_about_hits(const RunData& run, const ScrapedServers& scraped);

/// Of scrapes that failed, and of figures that ours contradict. `requests` are those that ran or
/// waited, by the gauges.
std::vector<std::string> warnings_of_metrics(const RunData& run, const ServerActivity& whole,
                                             const Readings& requests);

}  // namespace replay
