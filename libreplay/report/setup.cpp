#include "report/setup.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "results/result.hpp"
#include "spec/run_json.hpp"

namespace replay {
namespace {

std::string describe_lanes(const LaneOptions& lanes) {
  const auto cap = [](std::optional<Nanos> time) { return time ? format_duration(*time) : "off"; };
  return fmt::format(
      "{} from {}-{}% into their first trees, a warm-up of {} after the primers, idle caps {} "
      "(a tree) and {} (all)",
      count_of(lanes.count, "lane"), format_plain(100 * lanes.earliest_start),
      format_plain(100 * lanes.latest_start),
      lanes.warmup_duration ? format_duration(*lanes.warmup_duration)
                            : count_of(lanes.warmup_requests, "request") + " a lane",
      cap(lanes.tree_idle_cap), cap(lanes.idle_cap));
}

void describe_timing(const Pacing& pacing, std::vector<std::string>& parts) {
  const uint32_t slots = pacing.concurrency.value_or(1);
  if (pacing.lanes) {
    parts.push_back(describe_lanes(*pacing.lanes));
    if (pacing.speed != 1) parts.push_back("speed " + format_plain(pacing.speed));
    if (pacing.order != Order::trace) parts.emplace_back("traces in a seeded order");
    if (pacing.lanes->as_aiperf_0_12) parts.emplace_back("timed as AIPerf 0.12.0");
    if (pacing.prefixes == Prefixes::shared) parts.emplace_back("no marker");
    return;
  }
  if (pacing.is_closed_loop())
    parts.push_back("a closed loop of " + count_of(slots, "conversation"));
  if (pacing.rate) {
    parts.push_back(fmt::format("{} conversations a second ({})", format_plain(*pacing.rate),
                                name_of(pacing.arrivals)));
  }
  if (pacing.timing == Timing::timestamps || pacing.speed != 1)
    parts.push_back("speed " + format_plain(pacing.speed));
  if (!pacing.is_closed_loop()) {
    const char* unit = pacing.cap_unit == CapUnit::conversations ? "conversations" : "in flight";
    parts.push_back(pacing.concurrency ? fmt::format("at most {} {}", slots, unit) : "no cap");
  }
  if (pacing.ramp) parts.push_back("ramped up over " + format_duration(*pacing.ramp));
  if (pacing.order == Order::shuffled) parts.emplace_back("shuffled");
  if (pacing.order == Order::random) parts.emplace_back("drawn at random");
  if (pacing.loop && pacing.prefixes != Prefixes::synthetic) parts.emplace_back("looping");
  if (pacing.prefixes == Prefixes::per_conversation)
    parts.emplace_back("no prefix shared between conversations");
}

struct MainSetting {
  std::string_view key;
  std::string_view label;
  std::string_view unit;
};

constexpr auto main_settings = std::to_array<MainSetting>({
    {"workers", "workers", ""},
    {"prefill_workers", "prefill workers", ""},
    {"decode_workers", "decode workers", ""},
    {"router", "router", ""},
    {"kv_tokens", "KV pool", " tokens"},
    {"cpu_tokens", "host cache", " tokens"},
    {"page_size", "page size", " tokens"},
    {"prefix_caching", "prefix caching", ""},
    {"batch_tokens", "step budget", " tokens"},
    {"max_running", "running limit", " requests"},
});

std::string describe_calibration(const SimulationInfo& simulation) {
  if (!simulation.calibrated_on) return "The model was not calibrated on a run.";
  return fmt::format("The model was calibrated on {}{}.", *simulation.calibrated_on,
                     simulation.fit_error
                         ? ", and reproduces it within " + format_percent(*simulation.fit_error) +
                               (simulation.fitted_to_curve ? "" : " at p50 and p90")
                         : "");
}

}  // namespace

std::string describe_pin(const TraceIdentity& identity) {
  return fmt::format("{} ({})", identity.sha256, identity.verified ? "verified" : "not pinned");
}

std::string describe_block_size(const LoadedTrace& loaded) {
  return fmt::format("{} ({})", count_of(loaded.trace.block_size, "token"),
                     loaded.block_size_origin);
}

std::string describe_load(const Selection& selected, const Pacing& pacing) {
  const std::string rows = count_of(selected.rows, "row");
  if (!selected.times_known) {
    if (pacing.lanes) return "as many as the lanes get through";
    if (pacing.is_endless() && pacing.prefixes == Prefixes::synthetic)
      return "as many as the server gets through";
    if (pacing.is_endless()) return rows + " a lap, for as many laps as the server gets through";
    return fmt::format("{}{}, at a pace that depends on the server's replies",
                       pacing.duration ? "up to " : "", rows);
  }
  if (selected.length() == 0ns) return rows + ", with no time between them";
  const OfferedLoad offered = offered_load(selected);
  return fmt::format(
      "{} over {}: {} req/s, {} prompt tokens/s", rows, format_duration(selected.length()),
      format_number(offered.requests.value_or(0)), format_number(offered.input_tokens.value_or(0)));
}

std::string describe_seed(const RunInfo& info) {
  const uint64_t schedule_seed = info.load.pacing.seed.value_or(info.seed);
  return schedule_seed == info.seed
             ? std::to_string(info.seed)
             : fmt::format("{}, and {} for the schedule", info.seed, schedule_seed);
}

std::string describe_pacing(const RunInfo& info) {
  std::vector<std::string> parts{std::string(name_of(info.load.body.endpoint)),
                                 info.load.body.stream ? "streamed" : "not streamed"};
  describe_timing(info.load.pacing, parts);
  if (info.load.appends_history && !info.load.trees)
    parts.emplace_back(*info.load.appends_history ? "history appended" : "no history added");
  if (info.load.corpus_sha256)
    parts.push_back(fmt::format("text of the corpus {:.12}", *info.load.corpus_sha256));
  if (info.load.warmup.is_wanted()) parts.emplace_back("after a warm-up");
  if (info.plan.shard.count > 1)
    parts.push_back(fmt::format("shard {}/{}", info.plan.shard.index, info.plan.shard.count));
  parts.push_back(count_of(info.threads, "thread"));
  if (info.merged.shards > 0)
    parts.push_back("in each of " + count_of(info.merged.shards, "shard"));
  return join(parts, ", ");
}

std::string describe_engine(const RunInfo& info, const EngineInfo& engine) {
  if (info.simulation) return "simulated " + engine.name;
  if (engine.name.empty()) return engine.version.empty() ? "n/a" : "version " + engine.version;
  return std::string(trim(engine.name + ' ' + engine.version));
}

std::vector<ShownSetting> show_settings(const EngineInfo& engine) {
  std::vector<ShownSetting> shown;
  for (const auto& [key, label, unit] : main_settings) {
    if (const auto found = engine.settings.find(key); found != engine.settings.end())
      shown.push_back({found->first, std::string(label), found->second, true});
  }
  for (const auto& [key, value] : engine.settings) {
    if (std::ranges::count(main_settings, key, &MainSetting::key) == 0)
      shown.push_back({key, key, value});
  }
  return shown;
}

std::string setting_in_words(std::string_view key, const std::string& value) {
  const auto* main = std::ranges::find(main_settings, key, &MainSetting::key);
  if (main == main_settings.end()) return value;
  if (value == "true" || value == "false") return value == "true" ? "on" : "off";
  const auto count = to_number(value);
  if (!count || *count < 0 || *count > 1e18) return value;
  return format_count(static_cast<uint64_t>(*count)).append(main->unit);
}

std::string describe_simulation(const SimulationInfo& simulation) {
  return fmt::format("SIMULATED, not measured: {}. {}", describe(simulation.deployment),
                     describe_calibration(simulation));
}

void add_simulation_notes(Section& section, const SimulationInfo& simulation,
                          const std::string& label, Shown where) {
  section.add(
      Note{(label.empty() ? "" : label + " is ") + describe_simulation(simulation), Tone::warning},
      where);
  section.add(Bullets{"Outside the calibration" + (label.empty() ? "" : ", for " + label),
                      simulation.caveats},
              where);
}

Note dry_run_note() { return {"A dry run against the stub measures no model.", Tone::warning}; }

void write_source(JsonWriter& json, const SimulationInfo& simulation) {
  json.field("source", name_of(Source::simulation));
  json.field("notice", describe_simulation(simulation));
  write_simulation(json, simulation);
}

}  // namespace replay
