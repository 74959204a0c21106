#include "compat/agentx.hpp"

#include <algorithm>
#include <utility>

#include "base/limits.hpp"
#include "base/log.hpp"

namespace replay {
namespace {

constexpr std::string_view alias_prefix = "semianalysis_cc_traces_weka";
constexpr std::string_view repo_prefix = "semianalysisai/cc-traces-weka-";
constexpr std::string_view any_repo_loader = "weka_hf";

std::string choice_of(const AiperfSettings& settings, std::string_view key) {
  std::string choice;
  SettingReader{settings}(key, choice, as_choice);
  return choice;
}

bool plays_lanes(const AiperfSettings& settings) {
  const std::string type = choice_of(settings, "phase.type");
  if (type == "agentic_replay") return true;
  if (!settings.contains("scenario") || settings.contains("phase.rate")) return false;
  const bool is_weka = choice_of(settings, "dataset.format") == weka_format ||
                       settings.contains("dataset.dataset") ||
                       settings.contains("dataset.hf_weka_dataset");
  return type.empty() || (type == "concurrency" && is_weka);
}

/// The time before a measurement takes the place of the lanes' warm-up, unless that is asked for.
bool starts_cold(const AiperfSettings& settings) {
  const SettingReader read{settings};
  Nanos lead{};
  bool warms_up =
      read.has("phase.warmup_requests_per_lane") || read.has("phase.agentic_cache_warmup_duration");
  read("phase.measurement_start", lead, as_seconds);
  read("phase.agentic_warmup", warms_up, as_switch);
  return !warms_up && (lead > 0ns || read.has("phase.agentic_warmup"));
}

PublicDataset dataset_of_alias(std::string_view text) {
  const std::string alias = as_choice(text);
  std::string name = alias.starts_with(alias_prefix) ? alias.substr(alias_prefix.size()) : "?";
  if (name.empty() || name == "_no_subagents")
    return {alias, fmt::format("{}no-subagents-051826", repo_prefix)};
  const bool is_cut = name.ends_with("_256k");
  if (is_cut) name.resize(name.size() - 5);
  if (name == "_with_subagents") name = "_062126";
  for (const char* known : {"_062126", "_061526", "_061326", "_with_subagents_060826",
                            "_with_subagents_060526", "_with_subagents_060226"}) {
    if (name != known) continue;
    std::ranges::replace(name, '_', '-');
    return {alias, fmt::format("{}{}{}", repo_prefix, name.substr(1), is_cut ? "-256k" : "")};
  }
  fail("{} is not supported; use {}_062126 or {}_062126_256k, or give a trace with --input-file",
       in_quotes(text), alias_prefix, alias_prefix);
}

void apply_corpus(const SettingReader& read, RunSpec& spec) {
  std::optional<PublicDataset>& dataset = spec.aiperf.dataset;
  if (read.has("dataset.hf_weka_dataset")) {
    read.allow("dataset.dataset", {std::string(any_repo_loader)});
    read("dataset.hf_weka_dataset", dataset, [](std::string_view repo) {
      return PublicDataset{std::string(any_repo_loader), parse_text(repo)};
    });
  } else {
    read("dataset.dataset", dataset, dataset_of_alias);
  }
  if (!dataset) return;
  if (read.has("dataset.path"))
    fail("{}: a public dataset is named too; keep one of the two", read.place_of("dataset.path"));
  TraceOptions& trace = spec.trace;
  trace.hub_repo = trace.trace = dataset->repo;
  trace.format = weka_format;
}

void apply_lanes(const SettingReader& read, RunSpec& spec) {
  Pacing& pacing = spec.pacing;
  if (pacing.concurrency > limits::lanes)
    fail("{}: the limit is {} lanes; lower it", read.place_of("phase.concurrency"),
         format_count(limits::lanes));
  if (pacing.rate || pacing.ramp)
    fail("{}: not supported with lanes; remove it",
         read.place_of(pacing.rate ? "phase.rate" : "phase.concurrency_ramp"));
  pacing.timing = Timing::timestamps;  // The lanes replace it.
  LaneOptions& lanes = spec.lanes;
  lanes = {.count = std::exchange(pacing.concurrency, std::nullopt).value_or(1),
           .warmup_requests = 0,
           .warmup_grace_period = spec.warmup.grace_period.value_or(pacing.timeout),
           .tree_idle_cap = std::exchange(spec.trace.shaping.max_delay, std::nullopt),
           .idle_cap = std::nullopt};
  if (std::exchange(spec.warmup, {}).is_wanted())
    log::notice(
        "lanes have a warm-up of their own, so a count or duration of warm-up requests has no "
        "bearing");
  read("phase.trajectory_start_min_ratio", lanes.earliest_start, parse_fraction);
  read("phase.trajectory_start_max_ratio", lanes.latest_start, parse_fraction);
  if (lanes.earliest_start > lanes.latest_start)
    fail(
        "the trajectory's start has a min ratio of {} and a max ratio of {}; give both, the lower "
        "as the min",
        lanes.earliest_start, lanes.latest_start);
  read("phase.warmup_requests_per_lane", lanes.warmup_requests,
       [](std::string_view text) { return text == "0" ? 0 : as_number_of(text); });
  read("phase.agentic_cache_warmup_duration", lanes.warmup_duration, parse_positive_duration);
  if (lanes.warmup_duration && lanes.warmup_requests > 0)
    fail("{}: the warm-up has a count of requests too; keep one of the two",
         read.place_of("phase.agentic_cache_warmup_duration"));
  read("phase.agentic_warmup_grace_period", lanes.warmup_grace_period, as_seconds);
  read("phase.system_idle_gap_cap_seconds", lanes.idle_cap, as_seconds);
  lanes.starts_cold = starts_cold(read.settings);
  read("as_aiperf_0_12", lanes.as_aiperf_0_12, as_switch);
  read("phase.burst_phase_starts", lanes.starts_in_burst, as_switch);
  read("dataset.synthesis.allow_dataset_wrap", spec.allows_wrap, as_switch);
}

std::optional<std::string> objection_to_dataset(const RunSpec& spec) {
  const auto& dataset = spec.aiperf.dataset;
  if (!dataset) return "the dataset is a local file";
  const bool is_allowed = dataset->loader == any_repo_loader
                              ? dataset->repo == fmt::format("{}062126", repo_prefix)
                              : !contains(dataset->repo, "no-subagents");
  return is_allowed ? std::nullopt : std::optional("the dataset is not one of the scenario's");
}

std::vector<std::string> broken_rules(const SettingReader& read, const RunSpec& spec) {
  const bool has_lanes = spec.lanes.count > 0;
  std::vector<std::string> broken;
  const auto require = [&](bool holds, const char* otherwise) {
    if (!holds) broken.emplace_back(otherwise);
  };
  if (const auto objection = objection_to_dataset(spec)) broken.push_back(*objection);
  require(!spec.pacing.rate, "the phase has a rate");
  require(has_lanes || spec.pacing.timing != Timing::timestamps, "the phase has a fixed schedule");
  require(spec.pacing.duration >= 900s, "the duration is under 900 s");
  require(spec.body.stream, "streaming is off");
  require(std::ranges::count(spec.body.extra, ExtraField{"ignore_eos", "false"}) == 0,
          "ignore_eos is off");
  require(!spec.trace.shaping.max_input, "prompts are limited in length");
  require(!spec.trace.shaping.ignores_tree_delays && !spec.trace.shaping.max_turn_delay &&
              !spec.trace.shaping.max_gap,
          "the turns' delays are cut");
  require(spec.trace.shaping.output_scale == 1, "the outputs are scaled");
  require(!spec.trace.trees.uses_think_time, "the turns' delays are replaced");
  require(!spec.lanes.as_aiperf_0_12, "joins and spawns are timed as in AIPerf 0.12.0");
  require(!has_lanes || spec.lanes.idle_cap == 10s, "the system's idle cap is not 10 s");
  require(
      !has_lanes || choice_of(read.settings, "dataset.cache_bust.target") == "first_turn_prefix",
      "the cache-bust target is not first_turn_prefix");
  return broken;
}

}  // namespace

void add_scenario_defaults(AiperfSettings& settings) {
  const auto scenario = settings.find("scenario");
  if (scenario == settings.end() || !plays_lanes(settings)) return;
  const std::string place = scenario->second.place;
  const auto preset = [&](const char* key, const char* value) {
    settings.try_emplace(key, AiperfSetting{{value}, place});
  };
  const bool has_file =
      std::ranges::any_of(settings, [](const auto& entry) { return entry.second.from_file; });
  if (choice_of(settings, "scenario") == "agentx" && !has_file) {
    preset("phase.duration", "3600");
    preset("phase.trajectory_start_min_ratio", "0.25");
    preset("phase.trajectory_start_max_ratio", "0.75");
    preset("random_seed", "42");
    if (!settings.contains("phase.agentic_cache_warmup_duration") && !starts_cold(settings))
      preset("phase.warmup_requests_per_lane", "10");
    preset("warmup.grace_period", "1800");
    preset("dataset.trace_idle_gap_cap_seconds", "300");
    preset("phase.failed_request_threshold", "0.1");
    preset("dataset.entries", "393");
  }
  preset("phase.trajectory_start_min_ratio", "0");
  preset("phase.trajectory_start_max_ratio", "1");
  preset("phase.system_idle_gap_cap_seconds", "10");
  preset("dataset.cache_bust.target", "first_turn_prefix");
}

bool may_be_weka(const TraceOptions& trace) {
  return !trace.synthetic.is_wanted() &&
         trace.format.value_or(std::string(weka_format)) == weka_format;
}

void apply_agentx(const SettingReader& read, RunSpec& spec) {
  apply_corpus(read, spec);
  TraceOptions& trace = spec.trace;
  const bool has_lanes = plays_lanes(read.settings);
  if (has_lanes) apply_lanes(read, spec);
  read("dataset.max_context_length", trace.shaping.max_tree_context, as_number_of);
  trace.shaping.spares_subagents = read.has("dataset.synthesis.max_osl");
  if (!trace.synthetic.is_wanted()) read("dataset.entries", trace.shaping.max_trees, as_number_of);
  if (has_lanes || may_be_weka(trace)) {
    read("dataset.ignore_trace_delays", trace.shaping.ignores_tree_delays, as_switch);
    read("dataset.use_think_time_only", trace.trees.uses_think_time, as_switch);
  }
  bool binds_sessions = false;
  read("endpoint.use_dynamo_conv_aware_routing", binds_sessions, as_switch);
  if (!binds_sessions) return;
  spec.body.dynamo_session_timeout = 300;
  read("endpoint.dynamo_session_timeout_seconds", spec.body.dynamo_session_timeout, as_number_of);
}

void apply_measurement_start(const SettingReader& read, RunSpec& spec) {
  std::optional<Nanos>& duration = spec.pacing.duration;
  const auto read_time = [&](const char* key, std::optional<Nanos>& time) {
    read(key, time, as_seconds);
    if (time == 0ns) time.reset();
    if (time && !spec.aiperf.in_force)
      fail("{}: only `replay profile` reads it; remove it", read.place_of(key));
    if (time && !duration)
      fail("{}: needs a duration; add --benchmark-duration", read.place_of(key));
  };
  read_time("phase.measurement_start", spec.aiperf.measurement_start);
  read_time("artifacts.window_start_interval", spec.aiperf.window_interval);
  if (!duration) return;
  duration = std::min(*duration + spec.aiperf.measurement_start.value_or(0ns), longest_time);
  if (const auto interval = spec.aiperf.window_interval;
      interval && (*duration - 1ns) / *interval >= limits::export_windows)
    fail("{}: {} would have over the limit of {} windows; raise it",
         read.place_of("artifacts.window_start_interval"), format_duration(*duration),
         limits::export_windows);
}

void apply_scenario(const SettingReader& read, RunSpec& spec) {
  read.allow("scenario", {"inferencex_agentx_mvp", "agentx"});
  read("scenario", spec.aiperf.scenario, parse_text);
  if (!spec.aiperf.scenario) return;
  Pacing& pacing = spec.pacing;
  if (!read.has("endpoint.streaming")) spec.body.stream = true;
  spec.body.ignore_eos = true;
  if (pacing.timing == Timing::timestamps && spec.lanes.count == 0 &&
      pacing.prefixes == Prefixes::per_conversation) {
    log::notice("as in AgentX's harness, a scenario busts no cache on a fixed schedule");
    pacing.prefixes = Prefixes::per_lap;
  }
  if (!pacing.duration) log::notice("the scenario sets the duration to 1800 s, as none is given");
  pacing.duration = pacing.duration.value_or(1800s);
  if (spec.trace.trace.empty() && !spec.trace.synthetic.is_wanted() && spec.aiperf.in_force)
    fail("{}: it has no dataset; add --public-dataset {}_062126", read.place_of("scenario"),
         alias_prefix);

  const std::vector<std::string> broken = broken_rules(read, spec);
  spec.aiperf.is_overridden = !broken.empty();
  if (broken.empty()) return;
  bool may_override = false;
  read("unsafe_override", may_override, as_switch);
  if (!may_override) {
    fail("{}: its rules are broken ({}); pass --unsafe-override to run all the same",
         read.place_of("scenario"), join(broken, ", "));
  }
  log::warning(
      fmt::format("the scenario's rules are overridden ({}), so submission_valid will be false",
                  join(broken, ", ")));
}

}  // namespace replay
