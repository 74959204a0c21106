#include "report/write.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "record/folder.hpp"
#include "report/data_json.hpp"
#include "report/exports.hpp"
#include "report/run_page.hpp"
#include "report/server_export.hpp"

namespace replay {
namespace {

bool is_free(const fs::path& file) {
  const bool foreign = is_foreign_file(file);
  if (foreign)
    log::notice(fmt::format("{} was written by another tool, and is left as it is", file.string()));
  return !foreign;
}

void write_if_free(const fs::path& file, std::string_view content) {
  if (is_free(file)) replace_file(file, content);
}

void write_exports(const fs::path& folder, const RunData& run, const Summary& summary) {
  write_if_free(folder / run_file::summary_csv, summary_csv(run, summary));
  write_if_free(folder / run_file::summary, summary_json(run, summary));
  if (!run.scrapes.empty() && !run.is_from_other_tool()) {
    const std::vector<ScrapedMetric> metrics = scraped_metrics(run);
    write_if_free(folder / run_file::server_metrics_csv, server_metrics_csv(metrics));
    write_if_free(folder / run_file::server_metrics, server_metrics_json(run, metrics));
  }
  if (!is_free(folder / run_file::slices)) return;
  replace_file(folder / run_file::slices, [&](File& file) {
    write_slices_json(run, [&](std::string_view piece) { file.write(piece); });
  });
}

}  // namespace

void write_report(const fs::path& folder, const Page& page, std::string_view data_json) {
  write_if_free(folder / run_file::data, data_json);
  write_if_free(folder / run_file::markdown, to_markdown(page));
  write_if_free(folder / run_file::html, to_html(page));
}

void write_results(const fs::path& folder, const Results& results) {
  const Result& result = results.front();
  // Beside another tool's records, our exports would be taken for its own.
  if (!result.run.is_from_other_tool() || !is_present(folder / run_file::records))
    write_exports(folder, result.run, result.summary);
  write_report(folder, run_page(results), report_data_json(results));
}

std::string report_data_json(const Results& results) {
  return json_document([&](JsonWriter& json) { write_report_data(json, results); });
}

}  // namespace replay
