#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "datasets/lock.hpp"

// Finds traces by the user's lock files and the one that ships with the program. `lock` is --lock.

namespace replay {

/// A trace's file or folder, and the lock entries that pin it.
struct TraceFile {
  fs::path file;
  std::vector<LockEntry> pins;
};

/// By a path or a pinned name. A remote entry is downloaded on its first use.
TraceFile find_trace(const std::string& name, const std::optional<fs::path>& lock);
/// The traces.jsonl of a dataset on Hugging Face: its pin, or else its one copy in the hub's cache.
TraceFile find_hub_trace(const std::string& repo, const std::optional<fs::path>& lock);

/// The entry that a name stands for. Throws an Error that lists those there are.
LockEntry find_entry(const std::string& name, const std::optional<fs::path>& lock);

struct Fetched {
  fs::path file;
  bool downloaded = false;
};

/// Makes sure that an entry's file is here and has its hash, downloading it if it is remote.
Fetched fetch_entry(const LockEntry& entry);

/// The user's own lock files for a trace file, the one that takes precedence first.
std::vector<fs::path> lock_files_for(const fs::path& trace_file,
                                     const std::optional<fs::path>& lock);

}  // namespace replay
