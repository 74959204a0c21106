#pragma once

#include <string>

#include "serving/cluster.hpp"
#include "stub/options.hpp"

namespace replay {

/// The text of /metrics, under an engine's names.
std::string stub_exposition(const serving::Cluster& cluster, const StubOptions& options,
                            serving::Leg role = serving::Leg::whole);

}  // namespace replay
