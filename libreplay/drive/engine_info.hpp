#pragma once

#include "drive/servers.hpp"

namespace replay {

/// Asks these of the servers for their engine, its version and its settings or, if they do not say,
/// the scraped workers behind them. It takes a few seconds at most, and no failure matters.
EngineInfo ask_for_engine(const std::vector<Target>& targets, const Servers& servers);

}  // namespace replay
