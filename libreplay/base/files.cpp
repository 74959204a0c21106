#include "base/files.hpp"

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <set>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/signals.hpp"

namespace replay {
namespace {

[[noreturn]] void fail_to(std::string_view action, const fs::path& path, int error = errno) {
  fail("cannot {} {}: {}", action, path.string(), errno_text(error));
}

File open_to_write(const fs::path& path, int flags, const fs::path& shown_as) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
  if (descriptor < 0) fail_to("write", shown_as);
  return {descriptor, shown_as};
}

File open_to_read(const fs::path& path) {
  const int descriptor = path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to("read", path);
  return {descriptor, path};
}

/// Every file that the process has opened to read. Noting them here covers the inputs that no
/// argument names, such as a pinned trace or the files of a run folder.
class InputFiles {
 public:
  void add(const fs::path& path) {
    const std::scoped_lock lock(mutex_);
    paths_.insert(path == "-" ? "/dev/stdin" : path);
  }

  bool contains(const fs::path& path) {
    const std::scoped_lock lock(mutex_);
    std::error_code ignored;
    return std::ranges::any_of(
        paths_, [&](const fs::path& input) { return fs::equivalent(input, path, ignored); });
  }

 private:
  std::mutex mutex_;
  std::set<fs::path> paths_;
};

InputFiles input_files;

bool have_same_content(const fs::path& first_path, const fs::path& second_path) {
  if (fs::file_size(first_path) != fs::file_size(second_path)) return false;
  File first = open_to_read(first_path);
  File second = open_to_read(second_path);
  for (auto piece = first.read(); piece == second.read(); piece = first.read()) {
    if (piece.empty()) return true;
  }
  return false;
}

/// `replace_file`, which asks `confirm(temporary)` before it renames over an existing file.
void replace_when_confirmed(const fs::path& path, const std::function<void(File&)>& write,
                            const std::function<bool(const fs::path&)>& confirm) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  if (fs::is_other(old)) {
    File device = open_to_write(path, 0, path);
    write(device);
    return;
  }
  const fs::path target = fs::exists(old) ? fs::canonical(path) : path;  // Keeps a symlink one.
  const fs::path temporary = fmt::format("{}.{}.tmp", target.string(), getpid());
  const RemovedOnSignal cleanup(temporary);
  try {
    File file = open_to_write(temporary, O_CREAT | O_TRUNC, path);
    write(file);
    file.close();
    if (is_present(path) && !confirm(temporary)) {
      fs::remove(temporary);
      return;
    }
    if (fs::exists(old)) fs::permissions(temporary, old.permissions(), error);
    fs::rename(temporary, target, error);
    if (error) fail_to("write", path, error.value());
  } catch (...) {
    fs::remove(temporary, error);
    throw;
  }
}

}  // namespace

File File::open(const fs::path& path) {
  input_files.add(path);
  return open_to_read(path);
}

File File::create(const fs::path& path) { return open_to_write(path, O_CREAT | O_EXCL, path); }

File File::truncate(const fs::path& path) { return open_to_write(path, O_CREAT | O_TRUNC, path); }

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::string_view File::read() {
  buffer_.resize(256 * limits::kibibyte);
  size_t filled = 0;
  while (filled < buffer_.size()) {
    const ssize_t count = ::read(descriptor_, buffer_.data() + filled, buffer_.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to("read", path_);
    if (count > 0) filled += static_cast<size_t>(count);
  }
  return {buffer_.data(), filled};
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to("write", path_);
    if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void File::cut_to(uint64_t size) {  // NOLINT(readability-make-member-function-const): it writes
  if (ftruncate(descriptor_, static_cast<off_t>(size)) == 0) lseek(descriptor_, 0, SEEK_END);
}

void File::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_to("write", path_);
}

std::string read_file(const fs::path& path) {
  File file = File::open(path);
  std::string content;
  for (auto piece = file.read(); !piece.empty(); piece = file.read()) {
    content += piece;
    if (content.size() > 16 * limits::mebibyte) {
      fail("{} is over 16 MiB, too large for what it should hold; check the path", path.string());
    }
  }
  return content;
}

void for_each_line(const fs::path& path, const std::function<void(std::string_view, bool)>& visit) {
  File file = File::open(path);
  std::string line;
  for (auto piece = file.read(); !piece.empty(); piece = file.read()) {
    for (size_t end = 0; (end = piece.find('\n')) != std::string_view::npos;) {
      line += piece.substr(0, end);
      visit(line, true);
      line.clear();
      piece.remove_prefix(end + 1);
    }
    line += piece;
  }
  if (!line.empty()) visit(line, false);
}

void replace_file(const fs::path& path, const std::function<void(File&)>& write) {
  replace_when_confirmed(path, write, [](const fs::path& /*temporary*/) { return true; });
}

void replace_file(const fs::path& path, std::string_view content) {
  replace_file(path, [&](File& file) { file.write(content); });
}

void check_replaceable(const OutputFile& output) {
  const auto& [path, overwrite, flag] = output;
  if (is_folder(path)) fail("{}: {} is a folder; give the name of a file", flag, path.string());
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return;
  if (input_files.contains(path))
    fail("{}: {} is an input of this command; choose another name", flag, path.string());
  if (!overwrite && fs::file_size(path, ignored) > 0)
    fail("{}: {} is there already; choose another name, or pass --overwrite", flag, path.string());
}

void write_output(const OutputFile& output, const std::function<void(const WriteText&)>& produce) {
  if (is_folder(output.path)) check_replaceable(output);  // Before the work is done in vain.
  replace_when_confirmed(
      output.path, [&](File& file) { produce([&](std::string_view text) { file.write(text); }); },
      [&](const fs::path& temporary) {
        if (!output.overwrite && have_same_content(temporary, fs::absolute(output.path)))
          return false;
        check_replaceable(output);
        return true;
      });
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

}  // namespace replay
