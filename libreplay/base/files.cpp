#include "base/files.hpp"

#include <cerrno>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/limits.hpp"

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

}  // namespace

File File::open(const fs::path& path) {
  const int descriptor = path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to("read", path);
  return {descriptor, path};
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
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  if (fs::is_other(old)) {
    File device = open_to_write(path, 0, path);
    write(device);
    return;
  }
  const fs::path target = fs::exists(old) ? fs::canonical(path) : path;  // Keeps a symlink one.
  const fs::path temporary = fmt::format("{}.{}.tmp", target.string(), getpid());
  try {
    File file = open_to_write(temporary, O_CREAT | O_TRUNC, path);
    write(file);
    file.close();
    if (fs::exists(old)) fs::permissions(temporary, old.permissions(), error);
    fs::rename(temporary, target, error);
    if (error) fail_to("write", path, error.value());
  } catch (...) {
    fs::remove(temporary, error);
    throw;
  }
}

void replace_file(const fs::path& path, std::string_view content) {
  replace_file(path, [&](File& file) { file.write(content); });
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
