#include "report/window_exports.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/limits.hpp"
#include "record/folder.hpp"
#include "report/csv_export.hpp"
#include "report/exports.hpp"
#include "results/figures.hpp"

namespace replay {
namespace {

/// Writes one window's files, and its fields in the manifest.
void export_window(JsonWriter& manifest, const fs::path& folder, const RunData& run,
                   Records records, Span time, Nanos offset) {
  Figures figures = figures_of(run, records, time.length(), all_metrics);
  add_totals(run, records, figures);
  const std::string name = fmt::format("start_{}s", to_seconds(offset));
  const fs::path place = fs::path(run_file::windows) / name;
  fs::create_directories(folder / place);
  replace_file(folder / place / run_file::summary_csv, summary_csv(run, figures));
  replace_file(folder / place / run_file::summary, json_document([&](JsonWriter& json) {
                 json.field("replay_version", run.info.replay_version);
                 json.field("benchmark_id", run.info.id);
                 write_figures(json, figures);
                 write_start_and_end(json, time);
               }));

  const uint64_t succeeded = figures.count(total::requests);
  const uint64_t failed = figures.count(total::errors);
  manifest.field("start_offset_sec", to_seconds(offset));
  manifest.field("phase_name", name);
  manifest.field("phase_kind", "profiling");
  manifest.field("start_ns", time.from);
  manifest.field("end_ns", time.to);
  manifest.field("was_cancelled", false);
  manifest.field("successful_request_count", succeeded);
  manifest.field("error_request_count", failed);
  manifest.field("total_request_count", succeeded + failed);
  manifest.field("metrics_json", (place / run_file::summary).string());
  manifest.field("metrics_csv", (place / run_file::summary_csv).string());
}

}  // namespace

void write_window_exports(const fs::path& folder, const RunData& run) {
  const fs::path file = folder / run_file::windows / run_file::window_manifest;
  const Nanos origin = run.info.start;
  const Nanos end = run.window().to;
  const std::string manifest = json_document([&](JsonWriter& json) {
    json.field("schema_version", 1);
    json.key("windows").array([&] {
      for (uint32_t window = 0; window < limits::export_windows; ++window) {
        const Nanos offset = window * run.info.aiperf.window_interval.value_or(0ns);
        const Records records(
            std::ranges::lower_bound(run.records, origin + offset, {}, &Record::start),
            run.records.end());
        if (records.empty()) break;
        json.object(
            [&] { export_window(json, folder, run, records, {origin + offset, end}, offset); });
      }
    });
  });
  fs::create_directories(file.parent_path());
  replace_file(file, manifest);
}

}  // namespace replay
