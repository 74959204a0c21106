#pragma once

#include "base/json_writer.hpp"
#include "page/page.hpp"
#include "results/result.hpp"

namespace replay {

// What a run of agent trees adds to the console, the summary and the report.

std::string agents_text(const RunData& run, const AgentFigures& agents);
/// The fields of the object `agents`.
void write_agents(JsonWriter& json, const RunData& run, const AgentFigures& agents);
/// The list `tasks` of data.json.
void write_tasks(JsonWriter& json, const RunData& run, const AgentFigures& agents);
Section agents_section(const Results& results);

}  // namespace replay
