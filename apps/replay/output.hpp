#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/terminal.hpp"
#include "drive/run.hpp"
#include "page/page.hpp"
#include "record/run_info.hpp"
#include "results/result.hpp"

namespace replay {

/// Writes to standard output, or throws an Error.
void print(std::string_view text);

/// A result, in the forms in which a command writes and prints it.
struct Output {
  Page page;
  std::string json;                 // What --json prints.
  std::optional<fs::path> folder;   // If set, it gets report.html, report.md and data.json.
  std::optional<std::string> data;  // For data.json, if that holds more than `json`.
  std::string footer;               // Lines that follow the page, such as where a file is.
  bool logs_page = true;            // Under --json, the page still goes to standard error.
};

/// Writes the report, and prints the page or, `as_json`, the JSON. Throws an Error if it cannot.
void publish(const Output& output, bool as_json);

/// Writes the results of the run in `folder` to `out`, and prints them. Returns whether it could.
bool report_run(const Results& results, const fs::path& folder, const fs::path& out, bool json);
/// The same for a run that has just ended, with the further files that its spec asks for. Rows
/// were sent, so it does not throw.
bool report_finished(const FinishedRun& finished, const RunSpec& spec, const Results& results,
                     bool json);
/// The results of such a run or, after an error that it logs, none.
Results sum_up(FinishedRun& finished);

/// 0 if there are results, and all are valid.
int exit_code_of(const Results& results);

}  // namespace replay
