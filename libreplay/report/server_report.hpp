#pragma once

#include <string>

#include "base/terminal.hpp"
#include "results/server/server.hpp"

// What the servers' own metrics say, for the summary and the console.

namespace replay {

void write_server_hits(JsonWriter& json, const ServerHits& hits);
void write_server_figures(JsonWriter& json, const RunData& run, const ServerFigures& figures);

/// Rows of a label and a line of text; none if nothing was scraped.
Table server_lines(const RunData& run, const ServerFigures& figures);

}  // namespace replay
