#pragma once

#include <optional>
#include <string_view>

#include "base/terminal.hpp"
#include "drive/run.hpp"
#include "experiment/sweep.hpp"
#include "record/run_info.hpp"
#include "results/result.hpp"

namespace replay {

/// Writes to standard output, or throws an Error.
void print(std::string_view text);
Palette output_palette();

struct Reported {
  Results results;  // Empty if the run could not be summed up.
  bool written = false;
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
