#include "record/folder.hpp"

#include <algorithm>
#include <cctype>
#include <cerrno>

#include <sys/file.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

constexpr std::string_view default_parent = "artifacts";

std::string default_name(std::string_view trace_name) {
  std::string name = fs::path(trace_name).filename().string().substr(0, 60);
  name = name.substr(0, name.find(".json"));
  for (char& c : name) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '.' && c != '_') c = '-';
  }
  return fmt::format("{}-{}", format_local_time(unix_now(), "%Y%m%d-%H%M%S"), name);
}

/// Makes `folder` and those above it. False if it was already there.
bool make_folders(const fs::path& folder) {
  if (folder.empty() || is_folder(folder)) return false;
  make_folders(folder.parent_path());
  std::error_code error;
  const bool made = fs::create_directory(folder, error);
  if (error) fail("cannot make {}: {}", folder.string(), error.message());
  return made;
}

std::vector<fs::path> files_of_run(const fs::path& folder) {
  std::vector<fs::path> files(fs::directory_iterator(folder), {});
  std::erase_if(files, [](const fs::path& file) {
    const std::string name = file.filename();
    const bool is_scrape = name.starts_with("server_metrics_") &&
                           (name.ends_with("_first.prom") || name.ends_with("_last.prom"));
    const bool is_report = std::ranges::count(run_file::report, name) > 0 && !is_foreign_file(file);
    return !is_scrape && !is_report && std::ranges::count(run_file::all, name) == 0;
  });
  return files;
}

/// AIPerf's files, and how their names end under a prefix.
constexpr auto prefixed_files = std::to_array<std::pair<std::string_view, const char*>>(
    {{run_file::records, ".jsonl"},
     {run_file::summary, ".json"},
     {run_file::summary_csv, ".csv"},
     {run_file::slices, "_timeslices.json"},
     {run_file::server_metrics, "_server_metrics.json"},
     {run_file::server_metrics_csv, "_server_metrics.csv"},
     {run_file::server_metrics_lines, "_server_metrics.jsonl"}});

void refuse_sweep_folder(const fs::path& folder) {
  if (is_present(folder / run_file::sweep))
    fail("{} holds a sweep and its report; choose another --out", folder.string());
}

/// Makes a folder that was not there, with this name or with a number after it.
fs::path make_new_folder(const fs::path& first_choice) {
  for (int attempt = 1;; ++attempt) {
    fs::path folder = attempt == 1 ? first_choice
                                   : fs::path(fmt::format("{}-{}", first_choice.string(), attempt));
    if (make_folders(folder)) return folder;
  }
}

}  // namespace

void set_aside(const fs::path& folder, std::vector<fs::path> files) {
  std::ranges::sort(files);
  files.erase(std::ranges::unique(files).begin(), files.end());
  if (files.empty()) return;
  const fs::path aside =
      make_new_folder(folder / ("earlier-" + format_local_time(unix_now(), "%Y%m%d-%H%M%S")));
  for (const fs::path& file : files) fs::rename(file, aside / file.filename());
  log::notice(
      fmt::format("the earlier results in {} are now in {}", folder.string(), aside.string()));
}

std::string run_file::raw_scrape(size_t source, std::string_view which) {
  return fmt::format("server_metrics_{}_{}.prom", source, which);
}

LockedFolder lock_folder(const fs::path& folder) {
  LockedFolder locked{folder, File::open(folder / ".")};
  // The kernel lets go when the process ends, however it does. Some file systems have no locks.
  if (flock(locked.lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    fail("another replay is writing to {}; wait until it has ended, or choose another --out",
         folder.string());
  return locked;
}

void check_output(const OutputOptions& options) {
  const fs::path folder = options.folder.value_or(default_parent);
  if (options.folder) refuse_sweep_folder(folder);
  if (options.folder && is_folder(folder)) lock_folder(folder);
  for (const std::string_view name : run_file::all) {
    if (!options.folder || options.overwrite || options.set_aside || !is_present(folder / name))
      continue;
    fail("{} already holds a run ({}); choose another --out, or pass --overwrite", folder.string(),
         name);
  }
  // No folder is made for the trial: removing it would take it from a run that starts beside us.
  std::error_code ignored;
  fs::path nearest = folder;
  while (nearest.has_relative_path() && !fs::exists(fs::symlink_status(nearest, ignored)))
    nearest = nearest.parent_path();
  const fs::path trial = nearest / fmt::format(".write-test-{}", unix_now().count());
  try {
    replace_file(trial, "?");
  } catch (const Error& error) {
    fail("cannot write to the folder {}:{}; choose another with --out", folder.string(),
         split(error.what(), ':').back());
  }
  fs::remove(trial, ignored);
}

LockedFolder make_run_folder(const OutputOptions& options, std::string_view trace_name) {
  if (!options.folder)
    return lock_folder(make_new_folder(default_parent / fs::path(default_name(trace_name))));
  make_folders(*options.folder);
  LockedFolder locked = lock_folder(*options.folder);
  clear_run_folder(locked.path, options);
  return locked;
}

void clear_run_folder(const fs::path& folder, const OutputOptions& options) {
  std::vector<fs::path> in_the_way =
      options.set_aside ? files_of_run(folder) : std::vector<fs::path>();
  if (options.set_aside && is_present(folder / run_file::windows / run_file::window_manifest))
    in_the_way.push_back(folder / run_file::windows);
  if (options.overwrite) {
    for (const fs::path& file : files_of_run(folder)) fs::remove(file);
  }
  std::ranges::copy_if(prefixed_paths(options), std::back_inserter(in_the_way), is_present);
  set_aside(folder, in_the_way);
}

std::vector<fs::path> prefixed_paths(const OutputOptions& options) {
  std::vector<fs::path> paths;
  for (const auto& [name, ending] : prefixed_files) {
    if (options.folder && options.prefix)
      paths.push_back(*options.folder / (*options.prefix + ending));
  }
  return paths;
}

void link_under_prefix(const fs::path& folder, const std::string& prefix) {
  for (const auto& [name, ending] : prefixed_files) {
    const fs::path link = folder / (prefix + ending);
    if (!is_present(folder / name) || is_present(link)) continue;
    std::error_code error;
    fs::create_hard_link(folder / name, link, error);
    if (error) fs::copy_file(folder / name, link);
  }
}

void prepare_results_folder(const std::vector<fs::path>& folders, const fs::path& out) {
  std::error_code ignored;
  if (is_present(out / run_file::records) &&
      (folders.size() != 1 || !fs::equivalent(folders.front(), out, ignored))) {
    fail("{} holds a run and its own report; choose another --out", out.string());
  }
  for (const std::string_view name : run_file::report) {
    if (!is_foreign_file(out / name)) continue;
    fail("{} was written by another tool, so it is left alone; choose another folder with --out",
         (out / name).string());
  }
  if (!folders.empty()) refuse_sweep_folder(out);
  make_folders(out);
  if (is_present(out / run_file::records)) return;
  // Those of another run would be taken for this one's.
  for (const std::string_view name : {run_file::summary_csv, run_file::summary, run_file::slices,
                                      run_file::server_metrics_csv, run_file::server_metrics}) {
    if (!is_foreign_file(out / name)) fs::remove(out / name, ignored);
  }
}

bool is_foreign_file(const fs::path& file) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return false;
  const bool in_our_run = is_present(file.parent_path() / run_file::info);
  if (file.extension() == ".csv") {  // It has no room for a mark, and goes with the summary.
    const fs::path summary = fs::path(file).replace_extension(".json");
    return is_present(summary) ? is_foreign_file(summary) : !in_our_run;
  }
  const std::string start(File::open(file).read().substr(0, 200));
  if (start.empty() || contains(start, page_signature) || contains(start, R"("replay_version")"))
    return false;
  // A damaged export of our own is worth rebuilding.
  return !in_our_run || contains(start, "aiperf_version") ||
         std::ranges::count(run_file::all, file.filename().string()) == 0;
}

fs::path place_shard(const std::optional<fs::path>& out, Nanos start_at, uint32_t index) {
  const fs::path parent =
      out.value_or(default_parent / fs::path(fmt::format("shards-{}", start_at / 1s)));
  make_folders(parent);
  if (is_present(parent / run_file::info))
    log::notice(
        fmt::format("the merged results in {0} are of an earlier run; replace them afterwards with "
                    "`replay merge {0} --overwrite`",
                    parent.string()));
  return parent / fmt::format("shard-{}", index);
}

std::vector<fs::path> shard_folders_in(const fs::path& parent) {
  std::error_code ignored;
  std::vector<fs::path> folders(fs::directory_iterator(parent, ignored), {});
  std::erase_if(folders, [](const fs::path& folder) {
    return !folder.filename().string().starts_with("shard-") || !is_folder(folder);
  });
  std::ranges::sort(folders);
  return folders;
}

}  // namespace replay
