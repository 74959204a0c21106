#pragma once

#include <string>

#include "page/page.hpp"
#include "results/result.hpp"

namespace replay {

// Each file appears by rename, and one that another tool wrote is left as it is.

/// report.md, report.html and data.json.
void write_report(const fs::path& folder, const Page& page, std::string_view data_json);

/// One run's exports and its report.
void write_results(const fs::path& folder, const Results& results);

std::string report_data_json(const Results& results);

}  // namespace replay
