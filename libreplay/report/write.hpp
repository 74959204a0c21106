// The files of a report. Each appears by rename, and one that another tool wrote is left as it is.

#pragma once

#include <string>

#include "base/json_writer.hpp"
#include "page/page.hpp"
#include "results/result.hpp"

namespace replay {

/// report.md, report.html and data.json.
void write_report(const fs::path& folder, const Page& page, std::string_view data_json);

/// The summary, the slices and the server's metrics, in AIPerf's files.
void write_exports(const fs::path& folder, const RunData& run, const Summary& summary);

/// One run's exports and its report.
void write_results(const fs::path& folder, const Results& results);

/// The fields of data.json: all that the report shows. Several runs go into a list `runs`.
void write_report_data(JsonWriter& json, const Results& results);
std::string report_data_json(const Results& results);

}  // namespace replay
