// What was run, in words: the trace, the load, the engine and, for a simulation, its model.

#pragma once

#include <string>
#include <vector>

#include "base/json_writer.hpp"
#include "ingest/load.hpp"
#include "page/page.hpp"
#include "record/run_info.hpp"

namespace replay {

std::string describe_pin(const TraceIdentity& identity);
std::string describe_block_size(const LoadedTrace& loaded);
/// "96 rows over 30 s: 3.20 req/s, 11,200 prompt tokens/s".
std::string describe_load(const Selection& selected, const Pacing& pacing = {});
std::string describe_seed(const RunInfo& info);
/// "chat, streamed, speed 1, no cap, 1 thread".
std::string describe_pacing(const RunInfo& info);

/// "vLLM 0.10.2", "simulated SGLang", or "n/a".
std::string describe_engine(const RunInfo& info, const EngineInfo& engine);

struct ShownSetting {
  std::string key;
  std::string label;  // "KV pool" for a main one, and otherwise its key.
  std::string value;
  bool is_main = false;
};

/// The main ones first.
std::vector<ShownSetting> show_settings(const EngineInfo& engine);

/// "16,384 tokens" or "on" for a main setting, and otherwise the value as it is.
std::string setting_in_words(std::string_view key, const std::string& value);

/// Sentences that begin with SIMULATED, and name the deployment and the calibration.
std::string describe_simulation(const SimulationInfo& simulation);
/// Adds those sentences and a list of what lies outside the calibration. `label` names the run, if
/// the page has several.
void add_simulation_notes(Section& section, const SimulationInfo& simulation,
                          const std::string& label = "", Shown where = Shown::everywhere);
/// The fields `source`, `notice` and `simulation`.
void write_source(JsonWriter& json, const SimulationInfo& simulation);

Note dry_run_note();

}  // namespace replay
