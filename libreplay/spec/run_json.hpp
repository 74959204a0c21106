#pragma once

// run.json and end.json.

#include <string>

#include "base/files.hpp"
#include "base/json_writer.hpp"
#include "record/run_info.hpp"

namespace replay {

std::string to_json(const RunInfo& info);
std::string to_json(const RunEnd& end);
/// The `options` object of run.json.
void write_options(JsonWriter& json, const RunInfo& info);
/// The field `simulation` of run.json, which only a simulated run has.
void write_simulation(JsonWriter& json, const SimulationInfo& simulation);

// These read the files of any release, and throw an Error that names the file and the field.
RunInfo read_run_info(const fs::path& file);
RunEnd read_run_end(const fs::path& file);

}  // namespace replay
