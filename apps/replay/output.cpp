#include "output.hpp"

#include <algorithm>

#include <poll.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "command.hpp"
#include "record/folder.hpp"
#include "report/exports.hpp"
#include "report/run_page.hpp"
#include "report/server_export.hpp"
#include "report/write.hpp"

namespace replay {
namespace {

void log_lost_results(const fs::path& folder, const std::exception& error) {
  log::error(
      fmt::format("cannot sum up the run ({}); its records are kept, so try `replay report {}`",
                  error.what(), folder.string()));
}

bool has_reader_left() {
  pollfd output{STDOUT_FILENO, POLLOUT};
  return poll(&output, 1, 0) == 1 && (output.revents & POLLERR) != 0;
}

}  // namespace

void print(std::string_view text) {
  static File output(STDOUT_FILENO, "to standard output");
  output.write(text);
}

void publish(const Output& output, bool as_json) {
  std::string footer = output.footer;
  if (const auto& folder = output.folder) {
    write_report(*folder, output.page, output.data ? *output.data : output.json);
    footer += fmt::format("Report: {}\n", (*folder / run_file::html).string());
  }
  std::string text;
  if (!as_json || output.logs_page)
    text = to_text(output.page, Palette::of(as_json ? STDERR_FILENO : STDOUT_FILENO));
  if (!footer.empty()) text += '\n' + footer;
  if (as_json && !text.empty()) log::info(text);
  try {
    print(as_json ? output.json : text);
  } catch (const Error&) {
    if (!has_reader_left()) throw;  // `| head` has all that it wants, and changes no verdict.
  }
}

bool report_run(const Results& results, const fs::path& folder, const fs::path& out, bool json) {
  const RunData& run = results.front().run;
  const Summary& summary = results.front().summary;
  Output output{.page = run_page(results), .json = json ? summary_json(run, summary) : ""};
  // Either of the two steps may fail, and the other still gives the user the result.
  bool written = true;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      written = false;
      log::error(fmt::format(
          "{}; the records are kept, and `replay report {} --out DIR` rebuilds the results",
          error.what(), folder.string()));
    }
  };
  attempt([&] {
    write_exports(out, run, summary);
    write_report(out, output.page, report_data_json(results));
    output.footer =
        fmt::format("Results: {}\nReport:  {}\n", out.string(), (out / run_file::html).string());
  });
  attempt([&] { publish(output, json); });
  return written;
}

bool report_finished(const FinishedRun& finished, const RunSpec& spec, const Results& results,
                     bool json) {
  if (results.empty()) return false;
  const fs::path& folder = finished.folder.path;
  try {
    const bool written = report_run(results, folder, folder, json);
    const RunData& run = results.front().run;
    if (spec.output.exports_each_scrape && !run.scrapes.empty()) {
      replace_file(folder / run_file::server_metrics_lines, [&](File& file) {
        write_scrape_lines(run, [&](std::string_view line) { file.write(line); });
      });
    }
    if (spec.output.prefix) link_under_prefix(folder, *spec.output.prefix);
    return written;
  } catch (const std::exception& error) {
    log_lost_results(folder, error);
    return false;
  }
}

Results sum_up(FinishedRun& finished) {
  try {
    return results_of(finished);
  } catch (const std::exception& error) {
    log_lost_results(finished.folder.path, error);
    return {};
  }
}

int exit_code_of(const Results& results) {
  const auto is_valid = [](const Result& result) { return result.summary.verdict.is_valid(); };
  return !results.empty() && std::ranges::all_of(results, is_valid) ? exit_valid : exit_invalid;
}

}  // namespace replay
