#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/hash.hpp"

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

/// The traces of a folder: its *.json files, by name. None for anything but a folder.
std::vector<fs::path> traces_in(const fs::path& folder);

/// A file, or a folder that has traces.
bool may_hold_trace(const fs::path& path);

/// Hashes a file while it is read.
class HashedFile {
 public:
  explicit HashedFile(const fs::path& path) : file_(File::open(path)) {}

  std::string_view next_piece();
  /// A file that its reader gave up on may be endless, so the rest is read only if `is_needed`.
  /// Empty if the file was not read to its end.
  std::string sha256(bool is_needed = true);

 private:
  File file_;
  Sha256 digest_;
  bool ended_ = false;
};

/// The sha256 of a folder is that of what `sha256sum *.json` prints in it.
std::string sha256_of_folder(const fs::path& folder,
                             const std::function<std::string(const fs::path&)>& sha256_of_file);

/// Of a file or a folder.
std::string sha256_of(const fs::path& path);

}  // namespace replay
