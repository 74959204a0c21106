#pragma once

#include "compat/setting_reader.hpp"
#include "spec/run_spec.hpp"

namespace replay {

// AIPerf's settings for agent trees: its corpora, the timing agentic_replay, and its two scenarios.

inline constexpr std::string_view weka_format = "weka_trace";

/// Adds what a scenario that plays lanes sets, where `settings` are silent.
void add_scenario_defaults(AiperfSettings& settings);

/// Call it after the other settings have been applied.
void apply_agentx(const SettingReader& read, RunSpec& spec);

/// Call it last. Throws an Error if the scenario's rules are broken and not overridden.
void apply_scenario(const SettingReader& read, RunSpec& spec);

/// As far as can be told before the trace is read.
bool may_be_weka(const TraceOptions& trace);

/// Lengthens the run by its --measurement-start. Call it once the duration is known.
void apply_measurement_start(const SettingReader& read, RunSpec& spec);

}  // namespace replay
