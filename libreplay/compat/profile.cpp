#include "compat/profile.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/system.hpp"
#include "compat/agentx.hpp"
#include "compat/setting_reader.hpp"
#include "compat/translate.hpp"

namespace replay {
namespace {

/// One of AIPerf's variables that are true or false.
std::optional<bool> switch_variable(const char* name) {
  const auto text = environment(name);
  if (!text) return std::nullopt;
  const AiperfSettings variable{{name, {{*text}, name}}};
  bool value = false;
  SettingReader{variable}(name, value, as_switch);
  return value;
}

void apply_variables(RunSpec& spec) {
  if (const auto verify = switch_variable("AIPERF_HTTP_SSL_VERIFY"))
    spec.http.tls.insecure = !*verify;
  if (const auto splits = switch_variable("AIPERF_DATASET_WEKA_SPLIT_FLATTENED_AGENTS"))
    spec.trace.trees.splits_agents = *splits;
  if (switch_variable("AIPERF_DATASET_WEKA_TOOL_SHAPED_MESSAGES") == true &&
      spec.trace.format == weka_format)
    fail(
        "AIPERF_DATASET_WEKA_TOOL_SHAPED_MESSAGES: not supported; unset it, and tool results are "
        "sent as user messages");
  constexpr auto session_variables = std::to_array<std::pair<const char*, const char*>>(
      {{"AIPERF_HTTP_X_SESSION_ID_FROM_CORRELATION_ID", "X-Session-ID"},
       {"AIPERF_HTTP_X_SMG_ROUTING_KEY_FROM_CORRELATION_ID", "X-SMG-Routing-Key"},
       {"AIPERF_HTTP_X_DYNAMO_SESSION_ID_FROM_CORRELATION_ID", "X-Dynamo-Session-ID"},
       {"AIPERF_HTTP_X_SESSION_AFFINITY_FROM_CORRELATION_ID", "X-Session-Affinity"}});
  for (const auto& [variable, name] : session_variables) {
    // The preset of AgentX's harness keeps the headers of its first release.
    const bool is_default =
        std::string_view(name) == "X-Session-Affinity" && spec.aiperf.scenario != "agentx";
    if (!switch_variable(variable).value_or(is_default)) continue;
    add_session_header(spec.body, name);
    remove_header(spec.http.headers, name);  // As in AIPerf, it replaces a --header.
  }
}

}  // namespace

RunSpec profile_options(AiperfSettings settings) {
  add_scenario_defaults(settings);
  const SettingReader read{settings};
  RunSpec spec;
  Pacing& pacing = spec.pacing;
  TraceOptions& trace = spec.trace;
  spec.aiperf.in_force = spec.objections_only_warn = true;
  spec.default_lane_seed.reset();
  spec.may_spread_users = false;
  spec.fresh_markers = true;  // AgentX always has the seed 42, and counts on its markers to differ.
  spec.body.stream = spec.body.ignore_eos = false;
  spec.http.key_from_environment = false;
  spec.output.set_aside = true;
  pacing.timeout = 6h;
  pacing.cap_unit = CapUnit::conversations;
  pacing.prefixes = Prefixes::shared;
  trace.infer_block_size = false;
  trace.append_history = true;
  trace.trees.allows_global_ids = false;
  trace.timestamps = Timestamps::as_first_row;
  spec.probe = false;
  // Only a trace's timestamps are followed unasked.
  std::string format;
  read("dataset.format", format, as_choice);
  if (!format.ends_with("_trace")) pacing.timing = Timing::closed_loop;
  apply_settings(settings, spec);
  pacing.loop = pacing.duration.has_value();

  if (!read.has("phase.type") && pacing.is_closed_loop() && !trace.synthetic.is_wanted()) {
    log::notice(
        "as in AIPerf, this is a closed loop; --fixed-schedule sends the rows at their timestamps");
  }
  if (pacing.rate && (!trace.synthetic.is_wanted() || trace.synthetic.turns.mean > 1))
    log::notice(
        "--request-rate counts conversations as they begin; a later turn follows the one before "
        "it");
  if (spec.urls.empty()) spec.urls.push_back(parse_url("http://localhost:8000"));
  trace.shaping.delay_factor = pacing.speed;  // AIPerf scales no delay.
  if (!read.has("phase.grace_period")) {
    const bool from_file = std::ranges::any_of(settings, [](const auto& entry) {
      return entry.first.starts_with("phase.") && entry.second.from_file;
    });
    pacing.grace_period = !pacing.duration ? pacing.timeout : (from_file ? 0s : 30s);
  } else if (!pacing.duration) {
    fail("{}: needs a duration; give one, or remove this", read.place_of("phase.grace_period"));
  }
  if (read.has("phase.failed_request_threshold"))
    spec.aiperf.failed_request_threshold = spec.rules.max_error_rate;
  spec.warmup.concurrency = spec.warmup.concurrency.value_or(pacing.concurrency.value_or(1));
  spec.warmup.grace_period = spec.warmup.grace_period.value_or(
      read.has("phase.grace_period") ? pacing.grace_period : pacing.timeout);
  spec.body.ignore_eos |= std::ranges::count(spec.body.extra, ExtraField{"ignore_eos", "true"}) > 0;
  apply_variables(spec);
  if (spec.metrics.enabled) add_from_environment(spec.metrics);
  // AIPerf sends no probe, but some of the series that a pipeline requires appear only after one.
  spec.probe |= !spec.metrics.required_prefixes.empty();
  return spec;
}

}  // namespace replay
