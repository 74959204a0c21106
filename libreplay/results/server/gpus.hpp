#pragma once

#include "results/server/server.hpp"

namespace replay {

/// Each GPU that a DCGM exporter reported, and the power of all of them over time.
struct GpuTelemetry {
  std::vector<Gpu> gpus;
  Readings power_w;
  std::vector<std::string> warnings;
};

GpuTelemetry read_gpus(const RunData& run);

}  // namespace replay
