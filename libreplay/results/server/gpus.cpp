#include "results/server/gpus.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "base/limits.hpp"

namespace replay {
namespace {

/// By GPU. One that is split into instances, or seen through two exporters, is there once.
std::map<std::string, Located> by_gpu(const RunData& run,
                                      const std::vector<std::string_view>& names,
                                      std::set<size_t>& useful_sources) {
  std::vector<size_t> sources(run.scrapes.size());
  std::iota(sources.begin(), sources.end(), 0);
  std::map<std::string, Located> found;
  for (const Located& one : find_series(run.scrapes, sources, names)) {
    useful_sources.insert(one.source);
    const std::string_view id = one.series->label("UUID");
    found.emplace(id.empty() ? fmt::format("{}/{}", one.source, one.series->label("gpu")) : id,
                  one);
  }
  return found;
}

/// An exporter serves the same value until it collects again, however often it is scraped.
std::optional<std::string> warning_of_few_samples(const std::vector<Located>& power) {
  constexpr size_t fewest_samples = 4;
  size_t samples = 0;
  for (const Located& found : power) samples = std::max(samples, found.series->points.size());
  if (power.empty() || samples >= fewest_samples) return std::nullopt;
  return fmt::format(
      "GPU telemetry: the GPUs' figures rest on only {}, as dcgm-exporter collects every 30 s by "
      "default; run longer, or start it with `-c 1000`",
      count_of(samples, "sample"));
}

}  // namespace

GpuTelemetry read_gpus(const RunData& run) {
  std::map<std::string, Gpu> gpus;
  std::set<size_t> useful_sources;
  const auto read = [&](const std::vector<std::string_view>& names,
                        std::optional<Level> Gpu::* figure, double scale) {
    std::vector<Located> all;
    for (const auto& [id, found] : by_gpu(run, names, useful_sources)) {
      const Series& series = *found.series;
      Gpu& gpu = gpus[id];
      const std::string_view host =
          series.label(series.labels.contains("Hostname") ? "Hostname" : "hostname");
      gpu.name = printable(fmt::format("{} GPU {}", host, series.label("gpu")), 80);
      gpu.model = printable(series.label("modelName"), 80);
      if (const auto level = read_gauges(run, {found}, Combine::sum).over(run.window())) {
        gpu.*figure = Level{level->mean * scale, level->max * scale};
      }
      all.push_back(found);
    }
    return all;
  };
  // The second of each pair is dcgm-exporter 4.9's name.
  const std::vector<Located> power =
      read({"DCGM_FI_DEV_POWER_USAGE", "DCGM_FI_DEV_BOARD_POWER_WATTS"}, &Gpu::power_w, 1);
  read({"DCGM_FI_DEV_GPU_UTIL"}, &Gpu::utilization, 0.01);
  read({"DCGM_FI_DEV_GPU_UTIL_RATIO"}, &Gpu::utilization, 1);
  read({"DCGM_FI_DEV_FB_USED"}, &Gpu::memory_mib, 1);
  read({"DCGM_FI_DEV_FB_USED_BYTES"}, &Gpu::memory_mib, 1.0 / limits::mebibyte);
  GpuTelemetry telemetry{.power_w = read_gauges(run, power, Combine::sum)};
  for (size_t source = 0; source < run.scrapes.size(); ++source) {
    const History& history = run.scrapes[source];
    if (history.source.role != Role::gpu || useful_sources.contains(source)) continue;
    telemetry.power_w = {};               // A sum would be too low.
    if (history.times.empty()) continue;  // Its failures are a warning already.
    telemetry.warnings.push_back(
        fmt::format("GPU telemetry: {} has no GPU's power, utilization or memory; check that it is "
                    "a DCGM exporter that sees the GPUs",
                    history.source.url));
  }
  if (const auto warning = warning_of_few_samples(power)) telemetry.warnings.push_back(*warning);
  for (const auto& [id, gpu] : gpus) telemetry.gpus.push_back(gpu);
  std::ranges::sort(telemetry.gpus, {}, &Gpu::name);
  return telemetry;
}

}  // namespace replay
