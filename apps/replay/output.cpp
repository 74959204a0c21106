#include "output.hpp"

#include <algorithm>

#include <unistd.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "command.hpp"
#include "record/folder.hpp"
#include "report/experiment/repeats_report.hpp"
#include "report/experiment/sweep_report.hpp"
#include "report/exports.hpp"
#include "report/run_page.hpp"
#include "report/server_export.hpp"
#include "report/write.hpp"

namespace replay {

void print(std::string_view text) {
  static File output(STDOUT_FILENO, "to standard output");
  output.write(text);
}

Palette output_palette() { return Palette::of(STDOUT_FILENO); }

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
  print(as_json ? output.json : text);
}

Reported report_run(Results results, const fs::path& folder, const fs::path& out, bool json) {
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
  const int code = written && summary.verdict.is_valid() ? exit_valid : exit_invalid;
  return {std::move(results), written, code};
}

Reported report_finished(const FinishedRun& finished, const RunOptions& options, bool json) {
  try {
    Reported reported =
        report_run(results_of(finished), finished.folder.path, finished.folder.path, json);
    const RunData& run = reported.results.front().run;
    if (options.output.exports_each_scrape && !run.scrapes.empty()) {
      replace_file(finished.folder.path / run_file::server_metrics_lines, [&](File& file) {
        write_scrape_lines(run, [&](std::string_view line) { file.write(line); });
      });
    }
    if (options.output.prefix) link_under_prefix(finished.folder.path, *options.output.prefix);
    return reported;
  } catch (const std::exception& error) {
    log::error(
        fmt::format("cannot sum up the run ({}); its records are kept, so try `replay report {}`",
                    error.what(), finished.folder.path.string()));
    return {};
  }
}

int report_repeats(const Results& results, const fs::path& out, bool json) {
  const std::string data = repeats_json(results);
  write_report(out, repeats_page(results), data);
  const std::string text =
      fmt::format("{}\nReport: {}\n",
                  repeats_text(results, json ? Palette::of(STDERR_FILENO) : output_palette()),
                  (out / run_file::html).string());
  if (json) log::info(text);
  print(json ? data : text);
  const auto is_valid = [](const Result& result) { return result.summary.verdict.is_valid(); };
  return std::ranges::all_of(results, is_valid) ? exit_valid : exit_invalid;
}

int report_sweep(const Sweep& sweep, const fs::path& out, bool json) {
  write_report(out, sweep_page(sweep), sweep_json(sweep));
  const Palette palette = json ? Palette::of(STDERR_FILENO) : output_palette();
  const std::string text =
      fmt::format("{}{}\nReport: {}\n", sweep_text(sweep, palette),
                  sweep_warnings_text(sweep, palette), (out / run_file::html).string());
  if (json) log::info(text);
  print(json ? sweep_json(sweep) : text);
  return sweep.knee() != nullptr ? exit_valid : exit_invalid;
}

}  // namespace replay
