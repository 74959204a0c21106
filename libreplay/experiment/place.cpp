#include "experiment/place.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "base/hash.hpp"

namespace replay {
namespace {

/// Text as a part of a folder's name. One that had to be changed gets a hash, to keep it apart.
std::string as_name_part(const std::string& value, size_t longest) {
  std::string part = value.substr(0, longest);
  for (char& c : part) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '.') c = '-';
  }
  return part == value ? part : fmt::format("{}-{:06x}", part, hash_text(value) >> 40U);
}

}  // namespace

fs::path Place::path() const {
  if (!run_folder.empty()) return run_folder;
  return run == 0 ? fs::path(folder) : fs::path(folder) / fmt::format("run-{}", run);
}

Place place_at(LoadAxis axis, double load, const Setup& labels, std::string load_name) {
  if (load_name.empty()) {
    load_name = counts_users(axis)
                    ? fmt::format("c{:.0f}", load)
                    : fmt::format("{}{}", load, axis == LoadAxis::rate ? "rps" : "x");
  }
  Place place{"point-" + load_name, load, labels};
  for (auto [setting, value] : labels) {
    std::ranges::replace(setting, ':', '.');
    place.folder += fmt::format("_{}-{}", as_name_part(setting, 64), as_name_part(value, 24));
  }
  return place;
}

bool has_same_axes(const Setup& first, const Setup& second) {
  return std::ranges::equal(first, second, {}, &Label::setting, &Label::setting);
}

}  // namespace replay
