#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace replay {

/// One pinned dataset.
struct LockEntry {
  std::string name;
  std::string path;  // As written. Empty for an entry that names a download instead.
  std::string url;
  std::string repo, revision, repo_file;  // A dataset on Hugging Face.
  std::string sha256;
  std::optional<uint64_t> entries;
  std::optional<uint32_t> block_size;

  fs::path lock_file;
  uint32_t line = 0;

  /// "traces/lock.yaml:4".
  [[nodiscard]] std::string place() const;
  /// `path` from the lock file's folder or, failing that, from the nearest above that has it.
  [[nodiscard]] std::optional<fs::path> find_file() const;
};

/// Throws an Error that names the line and field of the first fault.
std::vector<LockEntry> read_lock(const fs::path& file);

/// Appends `entry` to `entry.lock_file`, which need not exist, and leaves every other byte as it
/// is.
void append_to_lock(const LockEntry& entry);

}  // namespace replay
