#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace replay {

namespace fs = std::filesystem;

/// Gives the next piece of a stream, valid until the next call; an empty piece is the end.
using Pieces = std::function<std::string_view()>;
/// Takes the next piece of a stream.
using WriteText = std::function<void(std::string_view)>;

/// An open descriptor. Every failure throws an Error that names the file.
class File {
 public:
  /// "-" is standard input. From now on the file counts as an input: see `check_replaceable`.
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
  /// Takes back what was written past `size`, as far as the file lets it.
  void cut_to(uint64_t size);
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

/// Lets `write` fill a temporary file, then renames it: `path` is never seen half written, and an
/// error or a signal leaves no temporary file. A device or a pipe is written in place. For files
/// whose names are our own; a name that the user gives goes through `write_output`.
void replace_file(const fs::path& path, const std::function<void(File&)>& write);
void replace_file(const fs::path& path, std::string_view content);

/// A file that the user has named for a command to write.
struct OutputFile {
  fs::path path;
  bool overwrite = false;
  std::string_view flag = "--out";  // For messages.
};

/// Throws an Error if writing the file would lose data: if this process has read it, by any name or
/// as standard input, or if it has content and `overwrite` is not set.
void check_replaceable(const OutputFile& output);

/// Replaces the file by the text that `produce` writes, if `check_replaceable` allows that. A file
/// that holds the same text already is left as it is, so a command can be repeated.
void write_output(const OutputFile& output, const std::function<void(const WriteText&)>& produce);

// These take a path that cannot be examined as one that is not there.
bool is_present(const fs::path& path);
bool is_folder(const fs::path& path);

}  // namespace replay
