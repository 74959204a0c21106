#include "results/server/gpus.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include <fmt/format.h>

namespace replay {
namespace {

/// By GPU. One that is split into instances, or seen through two exporters, is there once.
std::map<std::string, Located> by_gpu(const RunData& run, std::string_view name) {
  std::vector<size_t> sources(run.scrapes.size());
  std::iota(sources.begin(), sources.end(), 0);
  std::map<std::string, Located> found;
  for (const Located& one : find_series(run.scrapes, sources, {name})) {
    const std::string_view id = one.series->label("UUID");
    found.emplace(id.empty() ? fmt::format("{}/{}", one.source, one.series->label("gpu")) : id,
                  one);
  }
  return found;
}

}  // namespace

GpuTelemetry read_gpus(const RunData& run) {
  std::map<std::string, Gpu> gpus;
  const auto read = [&](std::string_view name, std::optional<Level> Gpu::* figure, double scale) {
    std::vector<Located> all;
    for (const auto& [id, found] : by_gpu(run, name)) {
      const Series& series = *found.series;
      Gpu& gpu = gpus[id];
      gpu.name =
          printable(fmt::format("{} GPU {}", series.label("Hostname"), series.label("gpu")), 80);
      gpu.model = printable(series.label("modelName"), 80);
      if (const auto level = read_gauges(run, {found}, Combine::sum).over(run.window())) {
        gpu.*figure = Level{level->mean * scale, level->max * scale};
      }
      all.push_back(found);
    }
    return all;
  };
  GpuTelemetry telemetry{
      .power_w = read_gauges(run, read("DCGM_FI_DEV_POWER_USAGE", &Gpu::power_w, 1), Combine::sum)};
  read("DCGM_FI_DEV_GPU_UTIL", &Gpu::utilization, 0.01);
  read("DCGM_FI_DEV_FB_USED", &Gpu::memory_mib, 1);
  const auto is_missing = [](const History& history) {
    return history.source.role == Role::gpu && history.times.empty();
  };
  if (std::ranges::any_of(run.scrapes, is_missing))
    telemetry.power_w = {};  // A sum would be too low.
  for (const auto& [id, gpu] : gpus) telemetry.gpus.push_back(gpu);
  std::ranges::sort(telemetry.gpus, {}, &Gpu::name);
  return telemetry;
}

}  // namespace replay
