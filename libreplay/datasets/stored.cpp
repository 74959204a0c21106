#include "datasets/stored.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/hash.hpp"

namespace replay {

std::vector<fs::path> traces_in(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> files(fs::directory_iterator(folder, ignored), {});
  std::erase_if(files, [](const fs::path& file) {
    return file.extension() != ".json" || file.filename().string().starts_with('.') ||
           is_folder(file);
  });
  std::ranges::sort(files);
  return files;
}

bool may_hold_trace(const fs::path& path) {
  return is_folder(path) ? !traces_in(path).empty() : is_present(path);
}

std::string sha256_of_folder(const fs::path& folder,
                             const std::function<std::string(const fs::path&)>& sha256_of_file) {
  Sha256 digest;
  for (const fs::path& file : traces_in(folder))
    digest.update(fmt::format("{}  {}\n", sha256_of_file(file), file.filename().string()));
  return digest.finish();
}

std::string sha256_of(const fs::path& path) {
  if (is_folder(path)) return sha256_of_folder(path, sha256_of);
  File file = File::open(path);
  Sha256 digest;
  for (auto piece = file.read(); !piece.empty(); piece = file.read()) digest.update(piece);
  return digest.finish();
}

}  // namespace replay
