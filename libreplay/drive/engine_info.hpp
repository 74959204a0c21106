#pragma once

#include "drive/servers.hpp"

namespace replay {

/// Asks the servers for their engine, its version and its settings or, if they do not say, the
/// scraped workers behind them. It takes a few seconds at most, and no failure matters.
EngineInfo ask_for_engine(const Servers& servers);

}  // namespace replay
