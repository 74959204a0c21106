#include "datasets/catalog.hpp"

#include <algorithm>
#include <iterator>

#include "base/error.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "datasets/download.hpp"
#include "datasets/hub.hpp"

namespace replay {
namespace {

std::vector<fs::path> present(std::vector<fs::path> files) {
  std::erase_if(files, [](const fs::path& file) { return !is_present(file); });
  return files;
}

std::optional<fs::path> chosen_lock(const std::optional<fs::path>& lock) {
  if (lock) return lock;
  return environment("REPLAY_LOCK");
}

/// The entries of `lock_files`, then those that ship with the program.
std::vector<LockEntry> entries_of(std::vector<fs::path> lock_files) {
  const fs::path bin = executable_path().parent_path();  // In a build, and installed.
  const auto shipped =
      present({bin / "traces/lock.yaml", bin.parent_path() / "share/replay/traces/lock.yaml"});
  const auto is_shipped = [&](const fs::path& file) {
    return is_present(file) && fs::equivalent(file, shipped.front());
  };
  if (!shipped.empty() && std::ranges::none_of(lock_files, is_shipped)) {
    lock_files.push_back(shipped.front());
  }
  std::vector<LockEntry> entries;
  for (const fs::path& file : lock_files) {
    std::ranges::move(read_lock(file), std::back_inserter(entries));
  }
  return entries;
}

/// The entries that a name may stand for.
std::vector<LockEntry> known_entries(const std::optional<fs::path>& lock) {
  const auto chosen = chosen_lock(lock);
  return entries_of(chosen ? std::vector{*chosen} : present({"lock.yaml", "traces/lock.yaml"}));
}

TraceFile find_by_path(const fs::path& path, const std::optional<fs::path>& lock) {
  TraceFile source{path, entries_of(lock_files_for(path, lock))};
  std::erase_if(source.pins, [&](const LockEntry& entry) {
    const auto pinned = entry.find_file();
    std::error_code ignored;
    return !pinned || !fs::equivalent(*pinned, source.file, ignored);
  });
  return source;
}

/// A copy of a remote entry's file that is on this machine already, in the Hugging Face cache.
std::optional<fs::path> hub_copy(const LockEntry& entry) {
  for (const fs::path& copy : copies_in_hub_cache(entry)) {
    if (claims_to_be(entry, copy) || sha256_of(copy) == entry.sha256) return copy;
  }
  return std::nullopt;
}

/// Downloads a remote entry if this machine has no copy yet.
fs::path file_of(const LockEntry& entry) {
  if (entry.path.empty()) {
    if (is_present(cached_file(entry))) return cached_file(entry);
    if (const auto copy = hub_copy(entry)) return *copy;
    download(entry);
    return cached_file(entry);
  }
  const auto file = entry.find_file();
  if (!file) {
    fail(
        "{}: path: {} is not in the lock file's folder or any above it; put the file there or "
        "correct the path",
        entry.place(), in_quotes(entry.path));
  }
  const fs::path relative = fs::proximate(*file);
  return relative.string().starts_with("..") ? *file : relative;
}

}  // namespace

TraceFile find_trace(const std::string& name, const std::optional<fs::path>& lock) {
  // A pinned name goes before a folder of that name.
  const bool is_path =
      may_hold_trace(name) &&
      (!is_folder(name) || std::ranges::count(known_entries(lock), name, &LockEntry::name) == 0);
  if (is_path) return find_by_path(name, lock);
  const LockEntry entry = find_entry(name, lock);
  return {file_of(entry), {entry}};
}

TraceFile find_hub_trace(const std::string& repo, const std::optional<fs::path>& lock) {
  const std::vector<LockEntry> entries = known_entries(lock);
  if (const auto pin = std::ranges::find(entries, repo, &LockEntry::repo); pin != entries.end())
    return {file_of(*pin), {*pin}};
  const auto copies = copies_in_hub_cache({.repo = repo, .repo_file = "traces.jsonl"});
  if (copies.size() == 1) return {copies.front(), {}};
  fail("{} is not pinned, and the Hugging Face cache has {}; {}pin it in a lock file",
       printable(repo), copies.empty() ? "no traces.jsonl of it" : "several revisions of it",
       copies.empty()
           ? fmt::format("run `hf download --repo-type dataset {}`, or ", printable(repo))
           : "");
}

LockEntry find_entry(const std::string& name, const std::optional<fs::path>& lock) {
  const std::vector<LockEntry> entries = known_entries(lock);
  const auto entry = std::ranges::find(entries, name, &LockEntry::name);
  if (entry != entries.end()) return *entry;
  std::vector<std::string> names(entries.size());
  std::ranges::transform(entries, names.begin(), &LockEntry::name);
  const char* what = is_present(name) ? "a file, not the name of" : "neither a file nor";
  fail("{} is {} a pinned trace; check the path, or name its lock file with --lock (pinned: {})",
       printable(name), is_folder(name) ? "a folder with no *.json file, and not" : what,
       names.empty() ? "none" : printable(join(names, ", "), 400));
}

Fetched fetch_entry(const LockEntry& entry) {
  if (entry.path.empty()) {
    const fs::path file = cached_file(entry);
    const bool is_here = is_present(file) && sha256_of(file) == entry.sha256;
    if (const auto copy = is_here ? std::nullopt : hub_copy(entry);
        copy && sha256_of(*copy) == entry.sha256)
      return {*copy};
    if (!is_here) download(entry);
    return {file, !is_here};
  }
  const fs::path file = file_of(entry);
  if (const std::string found = sha256_of(file); found != entry.sha256) {
    fail("{}: sha256: the file has {}, but {} expects {}; restore the pinned file", file.string(),
         found, entry.place(), entry.sha256);
  }
  return {file};
}

std::vector<fs::path> lock_files_for(const fs::path& trace_file,
                                     const std::optional<fs::path>& lock) {
  if (const auto chosen = chosen_lock(lock)) return {*chosen};
  const fs::path folder = is_folder(trace_file)
                              ? fs::canonical(trace_file).parent_path()
                              : fs::weakly_canonical(fs::absolute(trace_file).parent_path());
  return present({folder / "lock.yaml", folder.parent_path() / "lock.yaml"});
}

}  // namespace replay
