#include "results/server/server.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/limits.hpp"
#include "results/figures.hpp"
#include "results/server/cross_checks.hpp"
#include "scrape/scraped_servers.hpp"

namespace replay {
namespace {

std::optional<double> quotient(std::optional<double> part, std::optional<double> whole,
                               double scale = 1) {
  return part && whole ? ratio(*part * scale, *whole) : std::nullopt;
}

std::optional<QueueTime> queue_time_of(const Counters& counters, const std::string& name) {
  const auto mean =
      quotient(counters.total({name + "_sum"}), counters.total({name + "_count"}), 1000);
  if (!mean) return std::nullopt;
  // Endpoints may be configured with different buckets. Only the bounds that all have are exact.
  std::map<Domain, Buckets> histograms;
  for (const Located& found :
       find_series(counters.histories, counters.sources, {name + "_bucket"})) {
    Labels labels = found.series->labels;
    labels.erase("le");
    if (const auto bound = bucket_bound(found.series->label("le"))) {
      histograms[{found.source, key_of(labels)}][*bound * 1000] = counters.increase(found);
    }
  }
  Buckets sum;
  for (const auto& [domain, buckets] : histograms) {
    for (const auto& [bound, count] : buckets) sum[bound] += count;
  }
  std::erase_if(sum, [&](const auto& bucket) {
    return std::ranges::any_of(histograms,
                               [&](const auto& one) { return !one.second.contains(bucket.first); });
  });
  return QueueTime{*mean, bucket_percentile(sum, 50), bucket_percentile(sum, 90),
                   bucket_percentile(sum, 99)};
}

/// SGLang counts the same tokens again for each other pool that a model has.
bool is_kv_pool(std::string_view pool) { return pool.empty() || pool == "kv"; }

/// Reads each gauge once, for any number of stretches.
class ActivityReader {
 public:
  ActivityReader(const RunData& run, const ScrapedServers& scraped, Readings power)
      : run_(run),
        scraped_(scraped),
        engine_(scraped.engine() != nullptr ? *scraped.engine() : EngineMetrics()),
        power_(std::move(power)) {}

  /// The first and the last stretch take in the scrapes before and after the run.
  [[nodiscard]] ServerActivity over(Span span) const {
    const auto during = [&](Counters counters) {
      const Nanos half_step = run_.info.server.metrics.interval / 2;
      if (span.from > window_.from) counters.from = span.from + half_step;
      if (span.to < window_.to) counters.to = span.to + half_step;
      return counters;
    };
    const Counters all = during(scraped_.all());
    const Counters prompt_side = during(scraped_.prompt_side());
    const Counters output_side = during(scraped_.output_side());
    ServerActivity activity{
        .time = span,
        .hits = doubt_.empty()
                    ? scraped_.hit_rates(prompt_side, run_.info.server.metrics.kv_offload)
                    : ServerHits{.reason = doubt_},
        .prompt_tokens = scraped_.prompt_tokens(prompt_side),
        .output_tokens = output_side.total(engine_.output_tokens),
        .preemptions = all.total(engine_.preemptions),
        .evicted_tokens = all.total(engine_.evicted_tokens),
        .loaded_back_tokens = all.total(engine_.loaded_back_tokens, {"pool", is_kv_pool}),
        .kv_usage = kv_usage_.over(span),
        .host_cache_usage = host_usage_.over(span),
        .running = running_.over(span),
        .waiting = waiting_.over(span),
        .power_w = power_.over(span),
        .queue_time = queue_time_of(all, std::string(engine_.queue_seconds)),
        .stages = stages_.over(span)};
    activity.eviction_us_per_token =
        quotient(all.total(engine_.eviction_seconds), activity.evicted_tokens, 1e6);
    activity.load_back_us_per_token =
        quotient(all.total(engine_.load_back_seconds), activity.loaded_back_tokens, 1e6);
    if (const auto accepted =
            quotient(all.total(engine_.accepted_tokens), all.total(engine_.draft_rounds))) {
      activity.acceptance_length = 1 + *accepted;  // Each round also yields the target's own token.
    } else if (const auto level = acceptance_.over(span)) {
      activity.acceptance_length = level->mean;
    }
    return activity;
  }

  [[nodiscard]] Readings requests() const {
    return read_gauges(run_, request_gauges(engine_, run_.scrapes, sources_), Combine::sum);
  }

 private:
  [[nodiscard]] Readings read(const EngineMetrics::Names& names, Combine combine) const {
    return read_gauges(run_, find_gauges(run_.scrapes, sources_, names), combine);
  }

  [[nodiscard]] Readings read_host_usage() const {
    if (!engine_.host_usage.empty()) return read(engine_.host_usage, Combine::max);
    const auto room = read(engine_.host_total_tokens, Combine::sum).over(window_);
    if (!room || room->max <= 0) return {};
    Readings used = read(engine_.host_used_tokens, Combine::sum);
    for (auto& [time, value] : used.values) value /= room->max;
    return used;
  }

  /// The gauge is 0 while nothing is decoded, and without speculation.
  [[nodiscard]] Readings read_acceptance() const {
    Readings lengths = read(engine_.acceptance_length, Combine::max);
    std::erase_if(lengths.values, [](const auto& reading) { return reading.second <= 0; });
    return lengths;
  }

  const RunData& run_;
  const ScrapedServers& scraped_;
  EngineMetrics engine_;
  std::vector<size_t> sources_ = scraped_.all().sources;
  Span window_ = run_.window();
  std::string doubt_ = doubt_about_hits(run_, scraped_);
  Readings power_;
  Readings kv_usage_ = read(engine_.kv_usage, Combine::max);
  Readings host_usage_ = read_host_usage();
  Readings running_ = read(engine_.running, Combine::sum);
  Readings waiting_ =
      read_gauges(run_, waiting_gauges(engine_, run_.scrapes, sources_), Combine::sum);
  Readings acceptance_ = read_acceptance();
  StageReader stages_{run_, scraped_};
};

/// The scrapes are off the beat, and a window's counts are those between two of them. So that its
/// rates are right, its edge moves to the scrape, unless that is near enough.
Nanos edge_near(const RunData& run, Nanos edge, Nanos width) {
  const Nanos half_step = run.info.server.metrics.interval / 2;
  for (const History& history : run.scrapes) {
    if (history.times.empty()) continue;
    const Nanos scrape = history.times[history.scrape_at(edge + half_step)];
    const Nanos distance = std::chrono::abs(scrape - edge);
    if (distance < half_step) return distance > width / 20 ? scrape : edge;
  }
  return edge;
}

std::vector<Span> server_windows(const RunData& run) {
  const Span whole = run.window();
  const Nanos width =
      std::max({window_width(run), run.info.server.metrics.interval, whole.length() / 1000});
  std::vector<Span> windows;
  for (Nanos from = whole.from, edge = from + width; from < whole.to; edge += width) {
    const Nanos to = edge < whole.to ? std::min(edge_near(run, edge, width), whole.to) : whole.to;
    windows.push_back({std::exchange(from, to), to});
  }
  return windows;
}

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

/// Each GPU that a DCGM exporter reported, and the power of all of them over time.
struct GpuTelemetry {
  std::vector<Gpu> gpus;
  Readings power_w;
  std::vector<std::string> warnings;
};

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
      if (const auto level = read_gauges(run, {found}, Combine::sum).over(run.measured_window())) {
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

}  // namespace

ServerFigures server_figures(const RunData& run) {
  const ScrapedServers scraped(run.scrapes);
  const GpuTelemetry telemetry = read_gpus(run);
  const ActivityReader reader(run, scraped, telemetry.power_w);
  const Span window = run.measured_window();
  ServerFigures figures{.whole = reader.over(window), .gpus = telemetry.gpus};
  if (scraped.engine() != nullptr) figures.engine = scraped.engine()->name;
  if (!run.scrapes_are_totals && (!figures.engine.empty() || !figures.gpus.empty())) {
    for (const Span span : server_windows(run)) figures.windows.push_back(reader.over(span));
  }
  if (const auto power = figures.whole.power_w) {
    figures.output_tokens_per_joule =
        quotient(sum_of(run.measured_records(), Metric::output_tokens),
                 power->mean * to_seconds(window.length()));
  }
  figures.warnings = warnings_of_metrics(
      run, run.info.aiperf.measurement_start ? reader.over(run.window()) : figures.whole,
      reader.requests());
  std::ranges::copy(telemetry.warnings, std::back_inserter(figures.warnings));
  return figures;
}

}  // namespace replay
