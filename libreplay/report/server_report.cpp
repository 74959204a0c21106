#include "report/server_report.hpp"

#include <fmt/format.h>

namespace replay {
namespace {

void write_level(JsonWriter& json, std::string_view name, const std::optional<Level>& level) {
  json.key(name).object_or_null(level, [&](const Level& known) {
    json.field("avg", known.mean);
    json.field("max", known.max);
  });
}

void write_activity(JsonWriter& json, const ServerActivity& activity) {
  json.field("prompt_tokens", activity.prompt_tokens);
  json.field("output_tokens", activity.output_tokens);
  json.field("preemptions", activity.preemptions);
  json.field("evicted_tokens", activity.evicted_tokens);
  json.field("loaded_back_tokens", activity.loaded_back_tokens);
  json.field("eviction_us_per_token", activity.eviction_us_per_token);
  json.field("load_back_us_per_token", activity.load_back_us_per_token);
  json.field("acceptance_length", activity.acceptance_length);
  write_level(json, "kv_usage", activity.kv_usage);
  write_level(json, "host_cache_usage", activity.host_cache_usage);
  write_level(json, "running", activity.running);
  write_level(json, "waiting", activity.waiting);
  write_level(json, "power_w", activity.power_w);
  json.key("queue_time_ms").object_or_null(activity.queue_time, [&](const QueueTime& time) {
    json.field("avg", time.mean);
    for (const auto& [rank, percentile] :
         {std::pair(50, time.p50), {90, time.p90}, {99, time.p99}}) {
      json.field(fmt::format("p{}", rank), percentile.estimate);
      json.field(fmt::format("p{}_at_most", rank), percentile.at_most);
    }
  });
}

/// The parts of one line, of which the unknown ones are left out.
struct Phrases {
  std::vector<std::string> parts;

  void add(const std::optional<double>& value, std::string_view pattern,
           std::string (*format)(double) = format_number) {
    if (value) parts.push_back(fmt::format(fmt::runtime(pattern), format(*value)));
  }
  void add(const std::optional<Level>& level, std::string_view name,
           std::string (*format)(double) = format_number) {
    if (level)
      parts.push_back(fmt::format("{} {} (max {})", name, format(level->mean), format(level->max)));
  }
  void end_line(Table& table, std::string label) {
    if (!parts.empty()) table.push_back({std::move(label), join(parts, ", ")});
    parts.clear();
  }
};

std::string whole_count(double value) {
  return value < 100 ? fmt::format("{:.0f}", value) : format_number(value);
}

std::string server_hits_line(const ServerFigures& figures) {
  const ServerHits& hits = figures.whole.hits;
  Phrases tiers;
  tiers.add(hits.gpu, "GPU {}", format_percent);
  tiers.add(hits.cpu, "CPU {}", format_percent);
  tiers.add(hits.disk, "disk {}", format_percent);
  tiers.add(hits.external, "external {}", format_percent);
  return fmt::format("{} by {}'s counters{}{}{}", format_share(hits.overall),
                     figures.engine.empty() ? "the server" : figures.engine,
                     tiers.parts.empty() ? "" : ": ", join(tiers.parts, ", "),
                     hits.reason.empty() ? "" : " (" + hits.reason + ")");
}

}  // namespace

void write_server_hits(JsonWriter& json, const ServerHits& hits) {
  json.object([&] {
    json.field("gpu", hits.gpu);
    json.field("cpu", hits.cpu);
    json.field("disk", hits.disk);
    json.field("external", hits.external);
    json.field("overall", hits.overall);
  });
}

void write_server_figures(JsonWriter& json, const RunData& run, const ServerFigures& figures) {
  json.object([&] {
    json.field("engine", unless_empty(figures.engine));
    write_activity(json, figures.whole);
    json.field("output_tokens_per_joule", figures.output_tokens_per_joule);
    json.key("gpus").objects(figures.gpus, [&](const Gpu& gpu) {
      json.field("name", gpu.name);
      json.field("model", unless_empty(gpu.model));
      write_level(json, "power_w", gpu.power_w);
      write_level(json, "utilization", gpu.utilization);
      write_level(json, "memory_mib", gpu.memory_mib);
    });
    json.key("windows").objects(figures.windows, [&](const ServerActivity& window) {
      json.field("start_s", to_seconds(window.time.from - run.info.start));
      json.field("duration_s", to_seconds(window.time.length()));
      write_server_hits(json.key("hits"), window.hits);
      write_activity(json, window);
    });
  });
}

Table server_lines(const RunData& run, const ServerFigures& figures) {
  if (run.scrapes.empty()) return {};
  const ServerActivity& whole = figures.whole;
  Table table{{"", server_hits_line(figures)}};
  Phrases line;
  const auto is_zero = [](const std::optional<Level>& level) { return !level || level->max == 0; };
  if (whole.running && is_zero(whole.running) && is_zero(whole.waiting)) {
    line.parts.emplace_back("no request was running at the moment of any scrape");
  } else {
    line.add(whole.running, "running");
    line.add(whole.waiting, "waiting");
  }
  if (const auto& queue = whole.queue_time) {
    line.add(queue->mean, "{} ms in the queue on average");
    line.add(queue->p99.at_most, "p99 under {} ms");
  }
  line.add(whole.preemptions, whole.preemptions == 1.0 ? "{} preemption" : "{} preemptions",
           whole_count);
  line.add(whole.acceptance_length, "acceptance length {}");
  line.end_line(table, "Queues");
  line.add(whole.kv_usage, "KV use", format_percent);
  line.add(whole.host_cache_usage, "host cache", format_percent);
  line.add(whole.evicted_tokens, "{} tokens evicted", whole_count);
  line.add(whole.eviction_us_per_token, "at {} us each");
  line.add(whole.loaded_back_tokens, "{} loaded back", whole_count);
  line.add(whole.load_back_us_per_token, "at {} us each");
  line.end_line(table, "Memory");
  for (const Gpu& gpu : figures.gpus) {
    line.add(gpu.power_w, "watts");
    line.add(gpu.utilization, "busy", format_percent);
    if (gpu.memory_mib) line.add(gpu.memory_mib->max, "{} MiB");
    line.end_line(table, gpu.name);
  }
  line.add(figures.output_tokens_per_joule, "{} output tokens a joule");
  line.end_line(table, "Energy");
  return table;
}

}  // namespace replay
