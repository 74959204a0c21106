#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/terminal.hpp"
#include "drive/run.hpp"
#include "experiment/sweep.hpp"
#include "page/page.hpp"
#include "record/run_info.hpp"
#include "results/result.hpp"

namespace replay {

/// Writes to standard output, or throws an Error.
void print(std::string_view text);
Palette output_palette();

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

struct Reported {
  Results results;       // Empty if the run could not be summed up.
  bool written = false;  // To its files and to standard output.
  int exit_code = 1;
};

/// Writes the results of the run in `folder` to `out`, and prints them.
Reported report_run(Results results, const fs::path& folder, const fs::path& out, bool json);

/// The same for a run that has just ended. Rows were sent, so it does not throw.
Reported report_finished(const FinishedRun& finished, const RunOptions& options, bool json);

/// Writes the report on the repeats of a run into `out`, prints it, and returns the exit code.
int report_repeats(const Results& results, const fs::path& out, bool json);

/// Writes a sweep's report into `out`, prints it, and returns the exit code.
int report_sweep(const Sweep& sweep, const fs::path& out, bool json);

}  // namespace replay
