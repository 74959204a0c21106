#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/files.hpp"
#include "record/record.hpp"

namespace replay {

/// The files of a run folder.
namespace run_file {

// Written by the run.
inline constexpr std::string_view info = "run.json";
inline constexpr std::string_view records = "profile_export.jsonl";
inline constexpr std::string_view scrapes = "server_metrics.jsonl";
inline constexpr std::string_view end = "end.json";
// Made from those.
inline constexpr std::string_view summary = "profile_export_aiperf.json";
inline constexpr std::string_view summary_csv = "profile_export_aiperf.csv";
inline constexpr std::string_view slices = "profile_export_aiperf_timeslices.json";
inline constexpr std::string_view server_metrics = "server_metrics_export.json";

inline constexpr std::string_view server_metrics_csv = "server_metrics_export.csv";
inline constexpr std::string_view server_metrics_lines = "server_metrics_export.jsonl";
inline constexpr std::string_view windows = "windows";  // A folder, with this file:
inline constexpr std::string_view window_manifest = "manifest.json";
inline constexpr std::array all{info,
                                records,
                                scrapes,
                                end,
                                summary,
                                summary_csv,
                                slices,
                                server_metrics,
                                server_metrics_csv,
                                server_metrics_lines};

// The report. Other tools use these names too, so a file is replaced only if it is ours.
inline constexpr std::string_view markdown = "report.md";
inline constexpr std::string_view html = "report.html";
inline constexpr std::string_view data = "data.json";

inline constexpr std::array report{markdown, html, data};

// Written by a recording. Users give their own traces this name too, so no run replaces it.
inline constexpr std::string_view trace = "trace.jsonl";
// These list the run folders of an experiment.
inline constexpr std::string_view sweep = "sweep.json";
inline constexpr std::string_view series = "series.json";

/// An endpoint's "first" or "last" scrape, as it came.
std::string raw_scrape(size_t source, std::string_view which);

}  // namespace run_file

/// Where a run is to be written.
struct OutputOptions {
  std::optional<fs::path> folder;  // Otherwise a new one under artifacts/.
  bool overwrite = false;
  bool set_aside = false;  // An earlier run moves into a folder of its own inside this one.
  std::optional<std::string> prefix;  // For a second name of AIPerf's files.
  bool exports_each_scrape = false;
};

/// Throws unless the folder can be written and holds no earlier run. It leaves no trace.
void check_output(const OutputOptions& options);

/// A folder that no other process of ours may write for as long as this lives.
struct LockedFolder {
  fs::path path;
  File lock;
};

/// The folder exists. Throws an Error if another process has it.
LockedFolder lock_folder(const fs::path& folder);

/// Makes the folder, without an earlier run's files if that was asked for. A new one is named after
/// the time and the trace.
LockedFolder make_run_folder(const OutputOptions& options, std::string_view trace_name);

/// Removes or sets aside the files of an earlier run, as `options` say.
void clear_run_folder(const fs::path& folder, const OutputOptions& options);
/// Moves `files` into a new folder inside `folder`.
void set_aside(const fs::path& folder, std::vector<fs::path> files);

/// Makes the folder that the shards of a run share, and returns the one that this shard is to make
/// in it.
fs::path place_shard(const std::optional<fs::path>& out, Nanos start_at, uint32_t index);
std::vector<fs::path> shard_folders_in(const fs::path& parent);

/// The second names that a prefix gives. What has one of them is set aside when the folder is made.
std::vector<fs::path> prefixed_paths(const OutputOptions& options);
/// Gives the records and exports the names that AIPerf would under this prefix, too.
void link_under_prefix(const fs::path& folder, const std::string& prefix);

/// Makes `out` for a report on `folders`. Throws if it holds the records of another run, or a
/// report that another tool wrote.
void prepare_results_folder(const std::vector<fs::path>& folders, const fs::path& out);

/// In the first lines of a report, so that we know our own.
inline constexpr std::string_view page_signature = "<!-- Written by replay. -->";

/// Whether a file of results is there and is not ours.
bool is_foreign_file(const fs::path& file);

}  // namespace replay
