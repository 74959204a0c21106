#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace replay {

namespace fs = std::filesystem;

/// An open descriptor. Every failure throws an Error that names the file.
class File {
 public:
  /// "-" is standard input.
  static File open(const fs::path& path);
  /// Makes a file that must not exist yet.
  static File create(const fs::path& path);
  /// Makes or empties a file.
  static File truncate(const fs::path& path);

  File(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {}
  File(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  File& operator=(File&&) = delete;
  ~File();

  /// The next piece of the file, valid until the next call. Only the last piece is short, and an
  /// empty one is the end.
  std::string_view read();
  void write(std::string_view bytes);
  /// Reports what a network file system keeps back until now.
  void close();

  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
  fs::path path_;
  std::string buffer_;
};

/// Reads a small file, such as a lock file, whole.
std::string read_file(const fs::path& path);

/// Calls `visit(line, ended)` for each line; `ended` is false for a last line with no newline.
void for_each_line(const fs::path& path, const std::function<void(std::string_view, bool)>& visit);

/// Lets `write` fill a temporary file, then renames it: `path` is never seen half written. A device
/// or a pipe is written in place.
void replace_file(const fs::path& path, const std::function<void(File&)>& write);
void replace_file(const fs::path& path, std::string_view content);

// These take a path that cannot be examined as one that is not there.
bool is_present(const fs::path& path);
bool is_folder(const fs::path& path);

}  // namespace replay
